//! The best buckets, and a bound on all the others.

use hashbrown::HashMap;

#[derive(Clone, Debug)]
pub struct Leaders {
    /// Buckets and their scores.
    pub entries: Vec<(u64, i64)>,
    /// No bucket left out scores more.
    pub rest: i64,
    /// The score of an ordinary bucket, which says how much of a leader's is noise.
    pub typical: i64,
}

impl Leaders {
    pub(super) fn new(floor: i64) -> Self {
        Self { entries: Vec::new(), rest: floor, typical: floor }
    }

    #[inline]
    pub(super) fn offer(&mut self, bucket: u64, score: i64, count: usize) {
        if score > self.rest {
            self.entries.push((bucket, score));
            if self.entries.len() > 2 * count {
                self.trim(count);
            }
        }
    }

    pub(super) fn trim(&mut self, count: usize) {
        if self.entries.len() > count {
            let (_, first_out, _) =
                self.entries.select_nth_unstable_by_key(count, |entry| !entry.1);
            self.rest = self.rest.max(first_out.1);
            self.entries.truncate(count);
        }
    }

    /// The leaders of several servers, best first. A server that does not list a bucket adds its
    /// bound on the rest.
    pub fn combine(servers: &[Self], combine: impl Fn(i64, i64) -> i64) -> Self {
        let listed: Vec<HashMap<u64, i64>> =
            servers.iter().map(|server| server.entries.iter().copied().collect()).collect();
        let over = |score: &dyn Fn(usize) -> i64| {
            (0..servers.len()).map(score).reduce(&combine).unwrap_or(0)
        };
        let score_of =
            |bucket| over(&|s| listed[s].get(&bucket).copied().unwrap_or(servers[s].rest));
        let buckets = servers.iter().flat_map(|server| &server.entries);
        let mut entries: Vec<_> = buckets.map(|&(bucket, _)| (bucket, score_of(bucket))).collect();
        entries.sort_unstable_by_key(|&(bucket, score)| (!score, bucket));
        entries.dedup();
        Self { entries, rest: over(&|s| servers[s].rest), typical: over(&|s| servers[s].typical) }
    }

    /// No bucket after the first `count` of combined leaders scores more.
    pub fn bound_after(&self, count: usize) -> i64 {
        self.entries.get(count).map_or(self.rest, |entry| entry.1.max(self.rest))
    }
}
