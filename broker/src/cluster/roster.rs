//! What is known of each address, and the rules by which a server joins and leaves.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Member, view::View};

/// With a heartbeat every 250 ms, a hung server is lost within a second.
const PATIENCE: Duration = Duration::from_millis(750);
/// Where the other servers answer slowly too, the machines are busy, and patience grows with them.
const PATIENCE_IN_LAGS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Opening its share of the files.
    Warming,
    Serving,
    /// Finishing its work, since then.
    Draining(Instant),
}

pub(super) enum Standing {
    Untried,
    Down,
    /// Another address of a server that is already a member.
    Alias,
    Up {
        member: Arc<Member>,
        phase: Phase,
        heard: Instant,
    },
}

pub(super) struct Roster {
    standings: BTreeMap<String, Standing>,
    pub view: Arc<View>,
    pub is_starting: bool,
    pub last_failure: Option<String>,
}

impl Roster {
    pub fn new() -> Self {
        let view = Arc::new(View::new(Vec::new()));
        Self { standings: BTreeMap::new(), view, is_starting: true, last_failure: None }
    }

    /// Whichever member was at the address is lost.
    pub fn set(&mut self, address: &str, standing: Standing) {
        if let Some(Standing::Up { member, .. }) = self.standings.insert(address.into(), standing) {
            member.declare_lost();
        }
    }

    pub fn forget(&mut self, address: &str) {
        self.set(address, Standing::Down);
        self.standings.remove(address);
    }

    pub fn has_tried_all(&self) -> bool {
        !self.standings.values().any(|standing| matches!(standing, Standing::Untried))
    }

    pub fn member_at(&self, address: &str) -> Option<(Arc<Member>, Phase)> {
        match self.standings.get(address)? {
            Standing::Up { member, phase, .. } => Some((member.clone(), *phase)),
            _ => None,
        }
    }

    pub fn members(&self, wanted: impl Fn(Phase) -> bool) -> Vec<Arc<Member>> {
        let up = self.standings.keys().filter_map(|address| self.member_at(address));
        up.filter(|(_, phase)| wanted(*phase)).map(|(member, _)| member).collect()
    }

    /// Each server's address, and its member if it has one.
    pub fn servers(&self) -> Vec<(String, Option<Arc<Member>>)> {
        let distinct = self.standings.iter().filter(|(_, it)| !matches!(it, Standing::Alias));
        distinct.map(|(at, _)| (at.clone(), self.member_at(at).map(|(member, _)| member))).collect()
    }

    /// Adds a server that has just been heard, and says whether it is new.
    pub fn admit(&mut self, member: Arc<Member>) -> bool {
        let address = member.address.clone();
        let staying = self.members(Phase::is_staying);
        if staying.iter().any(|other| other.incarnation == member.incarnation) {
            self.set(&address, Standing::Alias);
            return false;
        }
        let has_cover = self.view.members.iter().any(|other| other.address != address);
        let phase = if has_cover && !self.is_starting { Phase::Warming } else { Phase::Serving };
        self.set(&address, Standing::Up { member, phase, heard: Instant::now() });
        true
    }

    pub fn hear(&mut self, member: &Member, is_leaving: bool) {
        if let Some((phase, heard)) = self.entry(member) {
            *heard = Instant::now();
            if is_leaving && phase.is_staying() {
                *phase = Phase::Draining(*heard);
            }
        }
    }

    pub fn finish_warming(&mut self, member: &Member) {
        if let Some((phase @ Phase::Warming, _)) = self.entry(member) {
            *phase = Phase::Serving;
        }
    }

    /// Whether a heartbeat sent at `asked` has gone unanswered for too long. Silence proves
    /// nothing unless another server, which could take the work, was heard in the meantime.
    pub fn is_hung(&self, asked: Instant, waited: Duration) -> bool {
        let witnesses = self.standings.values().filter_map(|standing| match standing {
            Standing::Up { member, phase, heard } if phase.is_staying() && *heard > asked => {
                Some(member.lag())
            }
            _ => None,
        });
        witnesses.min().is_some_and(|lag| waited >= PATIENCE.max(lag * PATIENCE_IN_LAGS))
    }

    /// Keeps the view, and the placements that it caches, unless its members have changed.
    pub fn refresh_view(&mut self) {
        let mut members = self.members(|phase| phase == Phase::Serving);
        if members.is_empty() {
            members = self.members(|phase| phase == Phase::Warming);
        }
        let current = &self.view.members;
        if members.len() != current.len() || !members.iter().all(|it| it.is_among(current)) {
            self.view = Arc::new(View::new(members));
        }
    }

    fn entry(&mut self, of: &Member) -> Option<(&mut Phase, &mut Instant)> {
        match self.standings.get_mut(&of.address)? {
            Standing::Up { member, phase, heard } if std::ptr::eq(&**member, of) => {
                Some((phase, heard))
            }
            _ => None,
        }
    }
}

impl Phase {
    pub fn is_staying(self) -> bool {
        !matches!(self, Self::Draining(_))
    }
}

#[cfg(test)]
mod tests;
