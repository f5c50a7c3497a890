//! A fixed set of servers, with the placement of each table on them.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use roaring::RoaringBitmap;
use tamis_common::catalog::Snapshot;

use super::{Member, placement::Placement};

/// A server is slow if its heartbeats take this long, and `SLOW_FACTOR` times the quickest's.
const SLOW_LAG: Duration = Duration::from_millis(100);
const SLOW_FACTOR: u32 = 8;

pub(super) struct View {
    pub members: Vec<Arc<Member>>,
    /// By table id. Files keep their numbers, so the newest version's serves all earlier ones.
    placements: DashMap<String, Placed>,
}

struct Placed {
    version: u64,
    placement: Placement,
}

impl View {
    pub fn new(mut members: Vec<Arc<Member>>) -> Self {
        members.sort_by_key(|member| member.seed);
        Self { members, placements: DashMap::new() }
    }

    pub fn has_other_than(&self, avoid: &[Arc<Member>]) -> bool {
        self.members.iter().any(|member| !member.is_among(avoid))
    }

    pub fn has_placed(&self, snapshot: &Snapshot) -> bool {
        self.placements.get(&snapshot.id).is_some_and(|placed| placed.version >= snapshot.version)
    }

    /// `None` if every server is in `avoid`.
    pub fn route(
        &self,
        snapshot: &Snapshot,
        files: &RoaringBitmap,
        avoid: &[Arc<Member>],
    ) -> Option<Vec<(Arc<Member>, RoaringBitmap)>> {
        let usable = self.usable(avoid)?;
        let name_of = |number| snapshot.file(number).name.as_str();
        let shares = self.with_placement(snapshot, |it| it.split(files, &usable, name_of));
        let routes = self.members.iter().zip(shares).filter(|(_, share)| !share.is_empty());
        Some(routes.map(|(member, share)| (member.clone(), share)).collect())
    }

    /// The files that `member` reads while all servers are well.
    pub fn share_of(&self, member: &Arc<Member>, snapshot: &Snapshot) -> RoaringBitmap {
        let position = self.members.iter().position(|other| Arc::ptr_eq(other, member));
        let owned = |server| self.with_placement(snapshot, |it| it.owned_by(server).clone());
        position.map(owned).unwrap_or_default()
    }

    /// Which members to use: those that are well, or failing that any that are allowed.
    fn usable(&self, avoid: &[Arc<Member>]) -> Option<Vec<bool>> {
        let quickest = self.members.iter().map(|member| member.lag()).min()?;
        let slow = SLOW_LAG.max(quickest * SLOW_FACTOR);
        [true, false].into_iter().find_map(|must_be_well| {
            let is_usable = |member: &Arc<Member>| {
                let is_well = !member.is_suspect() && member.lag() < slow;
                !member.is_among(avoid) && (is_well || !must_be_well)
            };
            Some(self.members.iter().map(is_usable).collect::<Vec<_>>())
                .filter(|usable| usable.contains(&true))
        })
    }

    fn with_placement<T>(&self, snapshot: &Snapshot, read: impl FnOnce(&Placement) -> T) -> T {
        if let Some(placed) = self.placements.get(&snapshot.id)
            && placed.version >= snapshot.version
        {
            return read(&placed.placement);
        }
        let empty = || Placed {
            version: 0,
            placement: Placement::new(self.members.iter().map(|member| member.seed).collect()),
        };
        let mut placed = self.placements.entry(snapshot.id.clone()).or_insert_with(empty);
        placed.version = snapshot.version;
        placed.placement.follow(snapshot.live(), |number| {
            let file = snapshot.file(number);
            (&file.name, file.rows)
        });
        read(&placed.placement)
    }
}
