//! How much of the machine a process takes when no flag says.

use std::{env, num::NonZeroUsize, path::PathBuf, thread};

use sysinfo::System;
use tamis_common::Resources;
use tamis_server::CacheConfig;

use crate::args::{Cache, Limits};

/// The rest is left to the page cache, which holds the mapped segments.
const QUERY_MEMORY_PERCENT: usize = 60;
/// Under `tamis local` the broker comes on top of servers that already have their 60%.
const LOCAL_BROKER_MEMORY_PERCENT: usize = 20;

impl Limits {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(cores, NonZeroUsize::get)
    }

    /// The resources of each of `processes` processes that share this machine.
    pub fn shared_by(&self, processes: usize) -> Resources {
        Resources {
            threads: self.threads.map_or_else(|| cores().div_ceil(processes), NonZeroUsize::get),
            memory_limit_bytes: self
                .memory_limit
                .unwrap_or_else(|| memory_share_bytes(QUERY_MEMORY_PERCENT) / processes),
        }
    }
}

impl Cache {
    pub fn config(&self) -> CacheConfig {
        let usual = || {
            let caches = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
            let in_home = || env::home_dir().unwrap_or_default().join(".cache");
            caches.map_or_else(in_home, PathBuf::from).join("tamis")
        };
        let directory = self.cache_dir.clone().unwrap_or_else(usual);
        CacheConfig { directory, limit_bytes: self.cache_size as u64 }
    }
}

pub fn local_broker() -> Resources {
    Resources {
        threads: cores(),
        memory_limit_bytes: memory_share_bytes(LOCAL_BROKER_MEMORY_PERCENT),
    }
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

fn memory_share_bytes(percent: usize) -> usize {
    /// For a system that does not say how much it has.
    const ASSUMED_BYTES: usize = 2 << 30;
    let Ok(mut system) = System::new() else { return ASSUMED_BYTES / 100 * percent };
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |cgroup| cgroup.total_memory);
    usize::try_from(total).unwrap_or(usize::MAX) / 100 * percent
}
