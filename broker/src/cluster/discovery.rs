//! Follows the servers' names, and keeps a heartbeat on each address that they resolve to.

use std::{
    collections::{BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use tamis_common::Result;
use tokio::{
    net::lookup_host,
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};

use super::{Cluster, heartbeat::Heartbeat, roster::Standing};

const RESOLVE_INTERVAL: Duration = Duration::from_secs(1);
/// A resolver that is stuck on one name must not hold up the others for long.
const RESOLVE_TIME: Duration = Duration::from_secs(2);
/// An address that no name lists any more may finish the queries that it has.
const FAREWELL_TIME: Duration = Duration::from_secs(30);

pub(super) struct Discovery {
    cluster: Arc<Cluster>,
    /// Each name, with the addresses that it last resolved to.
    names: Vec<(String, Vec<SocketAddr>)>,
    watched: HashMap<SocketAddr, Watched>,
    heartbeats: JoinSet<()>,
}

struct Watched {
    heartbeat: AbortHandle,
    is_listed: watch::Sender<bool>,
    last_listed: Instant,
}

impl Discovery {
    pub fn new(cluster: Arc<Cluster>, names: Vec<String>) -> Result<Self> {
        // A name may not resolve yet, but one that is malformed never will.
        names.iter().try_for_each(|name| cluster.dialer.dial(name).map(drop))?;
        let names = names.into_iter().map(|name| (name, Vec::new())).collect();
        Ok(Self { cluster, names, watched: HashMap::new(), heartbeats: JoinSet::new() })
    }

    pub async fn run(mut self) {
        loop {
            sleep(RESOLVE_INTERVAL).await;
            self.refresh().await;
        }
    }

    pub async fn refresh(&mut self) {
        let listed = self.resolve().await;
        for &address in &listed {
            let watched = self.watched.entry(address).or_insert_with(|| {
                let (at, is_listed) = (address.to_string(), watch::Sender::new(true));
                self.cluster.update(|roster| roster.set(&at, Standing::Untried));
                let heartbeat = Heartbeat::new(self.cluster.clone(), at, is_listed.subscribe());
                let heartbeat = self.heartbeats.spawn(heartbeat.run());
                Watched { heartbeat, is_listed, last_listed: Instant::now() }
            });
            watched.last_listed = Instant::now();
        }
        self.watched.retain(|address, watched| {
            watched.is_listed.send_replace(listed.contains(address));
            let is_kept = watched.last_listed.elapsed() < FAREWELL_TIME;
            if !is_kept {
                watched.heartbeat.abort();
                self.cluster.update(|roster| roster.forget(&address.to_string()));
            }
            is_kept
        });
        while self.heartbeats.try_join_next().is_some() {}
    }

    /// A name that fails to resolve keeps its addresses, so that servers outlast a DNS outage.
    async fn resolve(&mut self) -> BTreeSet<SocketAddr> {
        let cluster = &self.cluster;
        join_all(self.names.iter_mut().map(|(name, addresses)| async move {
            match timeout(RESOLVE_TIME, lookup_host(name.as_str())).await {
                Ok(Ok(found)) => *addresses = found.collect(),
                Ok(Err(error)) if addresses.is_empty() => {
                    cluster.update(|roster| roster.last_failure = Some(format!("{name}: {error}")));
                }
                _ => {}
            }
        }))
        .await;
        self.names.iter().flat_map(|(_, addresses)| addresses).copied().collect()
    }
}
