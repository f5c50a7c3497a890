//! Finds which keys can reach a top K without grouping them all.
//!
//! Keys fall into *buckets* by the top bits of their hash, and one pass gives each bucket a *score*
//! that no group in it can exceed (coarse counting; Fang et al., VLDB 1998). Only the rows of the
//! best buckets are then grouped, by their real keys. The answer stands once its K-th group is at
//! least as good as every bucket left out. Servers' scores combine as in TPUT (Cao and Wang, 2004).
//!
//! A score is a word, and higher is better whatever the query's direction.

mod candidates;
mod leaders;
mod measure;
mod repeats;
mod sketch;
mod tally;
mod totals;

pub use candidates::Candidates;
pub use leaders::Leaders;
pub use measure::{Measure, Ranking, UNBOUNDED};
pub use repeats::{RepeatWriter, Repeats};
pub use sketch::Sketch;
pub use tally::{ShardedScores, Tally};
pub use totals::Totals;
