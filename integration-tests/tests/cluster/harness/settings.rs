//! Switches that must not change an answer, and the seeds to try them on.

use std::{env, ops::Range};

use tamis_proto::v1::Diagnostics;

pub const PLAIN: Diagnostics = Diagnostics {
    no_pruning: false,
    no_bounds: false,
    serial_pruning: false,
    flat_filters: false,
    serial_merge: false,
    hash_bits: 0,
    assume_large: false,
};
pub const UNPRUNED: Diagnostics = Diagnostics { no_pruning: true, ..PLAIN };
pub const UNBOUNDED: Diagnostics = Diagnostics { no_bounds: true, ..PLAIN };
pub const LARGE: Diagnostics = Diagnostics { assume_large: true, ..PLAIN };
pub const LARGE_UNBOUNDED: Diagnostics = Diagnostics { no_bounds: true, ..LARGE };
pub const FORCED_COLLISIONS: Diagnostics = Diagnostics { hash_bits: 1, ..LARGE };

/// `TAMIS_TEST_SEEDS` sets how many seeds run, and `TAMIS_TEST_FIRST_SEED` where they start.
pub fn seeds(default_count: u64) -> Range<u64> {
    let first = setting("TAMIS_TEST_FIRST_SEED", 0);
    first..first + setting("TAMIS_TEST_SEEDS", default_count)
}

/// `TAMIS_TEST_FULL_SIZE=1` picks sizes that take too long for every run.
pub fn sized(usual: u64, full: u64) -> u64 {
    if setting("TAMIS_TEST_FULL_SIZE", 0) == 0 { usual } else { full }
}

pub fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not {text}"))
    })
}
