//! Rendezvous hashing with bounded loads.
//!
//! Each file ranks the servers by a hash of its name and their ids. Its owner is the first that
//! does not already hold more than its share of the rows, and its standby is the best of the rest.
//! Files are placed in the order of the log, so all brokers agree, and a load moves no older file.
//! Once a file is removed, the rest are placed afresh, which leaves most where they were.

use roaring::RoaringBitmap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// An owner may pass the mean load by one part in this many. The slowest server sets a query's
/// time, while no slack at all would move most files whenever a server joins.
const SLACK_PARTS: u64 = 64;

pub(super) struct Placement {
    servers: Vec<Server>,
    placed: RoaringBitmap,
    rows: u64,
}

#[derive(Default)]
struct Server {
    seed: u64,
    rows: u64,
    owned: RoaringBitmap,
    standby: RoaringBitmap,
}

impl Placement {
    pub fn new(seeds: Vec<u64>) -> Self {
        let servers = seeds.into_iter().map(|seed| Server { seed, ..Server::default() }).collect();
        Self { servers, placed: RoaringBitmap::new(), rows: 0 }
    }

    /// Makes `files` the ones that are placed. `describe` gives the name and rows of each.
    pub fn follow<'a>(&mut self, files: &RoaringBitmap, describe: impl Fn(u32) -> (&'a str, u64)) {
        let earlier_files = self.placed.max().map_or(0, |last| files.rank(last));
        if earlier_files != self.placed.len() || !self.placed.is_subset(files) {
            *self = Self::new(self.servers.iter().map(|server| server.seed).collect());
        }
        for file in files - &self.placed {
            let (name, rows) = describe(file);
            self.push(file, name, rows.max(1));
        }
    }

    pub fn owned_by(&self, server: usize) -> &RoaringBitmap {
        &self.servers[server].owned
    }

    fn push(&mut self, file: u32, name: &str, rows: u64) {
        self.placed.insert(file);
        // No server gets a second file until each has one.
        let limit = if self.servers.iter().any(|server| server.rows == 0) {
            0
        } else {
            let mean = self.rows / self.servers.len().max(1) as u64;
            mean + mean / SLACK_PARTS
        };
        let Some(owner) = self.best(name, |server| self.servers[server].rows <= limit) else {
            return;
        };
        self.rows += rows;
        self.servers[owner].rows += rows;
        self.servers[owner].owned.insert(file);
        if let Some(standby) = self.best(name, |server| server != owner) {
            self.servers[standby].standby.insert(file);
        }
    }

    /// Each server's part of `files`. Those that are not `usable` get none.
    pub fn split<'a>(
        &self,
        files: &RoaringBitmap,
        usable: &[bool],
        name_of: impl Fn(u32) -> &'a str,
    ) -> Vec<RoaringBitmap> {
        let mut shares: Vec<_> = self.servers.iter().map(|server| files & &server.owned).collect();
        // An older version has files that have since been removed.
        let mut orphans = files - &self.placed;
        for (share, _) in shares.iter_mut().zip(usable).filter(|(_, is_usable)| !**is_usable) {
            orphans |= std::mem::take(share);
        }
        if orphans.is_empty() {
            return shares;
        }
        for server in (0..shares.len()).filter(|&server| usable[server]) {
            let adopted = &orphans & &self.servers[server].standby;
            orphans -= &adopted;
            shares[server] |= adopted;
        }
        for file in orphans {
            if let Some(server) = self.best(name_of(file), |server| usable[server]) {
                shares[server].insert(file);
            }
        }
        shares
    }

    fn best(&self, name: &str, is_eligible: impl Fn(usize) -> bool) -> Option<usize> {
        let name = xxh3_64(name.as_bytes()).to_le_bytes();
        let eligible = (0..self.servers.len()).filter(|&server| is_eligible(server));
        eligible.max_by_key(|&server| xxh3_64_with_seed(&name, self.servers[server].seed))
    }
}

#[cfg(test)]
mod tests;
