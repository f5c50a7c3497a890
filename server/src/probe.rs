//! What a file's own filters say about a predicate, whether the file is mapped or still in a bucket.

use tamis_common::Result;
use tamis_vector::{Predicate, Test};

/// Up to this many probes of files' filters are quicker than a hand-over to the pool.
pub const INLINE_PROBES: usize = 2 << 10;

/// Whether a row may match, given whether `probe` finds that one may pass a column's test.
pub fn may_hold(
    predicate: &Predicate,
    probe: &mut impl FnMut(usize, &Test) -> Result<bool>,
) -> Result<bool> {
    match predicate {
        Predicate::All(parts) => {
            parts.iter().try_fold(true, |all, part| Ok(all && may_hold(part, probe)?))
        }
        Predicate::Any(parts) => {
            parts.iter().try_fold(false, |any, part| Ok(any || may_hold(part, probe)?))
        }
        Predicate::Column { column, test } => probe(*column, test),
        Predicate::Opaque(_) => Ok(true),
    }
}
