//! One server, from the moment it is heard until it is lost. If it returns, it is a new member.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tamis_common::rpc::Connection;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64;

use crate::scatter::IdleStreams;

/// Each heartbeat makes up one part in this many of the smoothed lag.
const SMOOTHING: u64 = 4;

pub struct Member {
    pub address: String,
    pub idle_streams: IdleStreams,
    /// The hash of a name that outlasts a restart, which decides the files it is given.
    pub(super) seed: u64,
    pub(super) incarnation: Bytes,
    channel: Connection,
    lost: CancellationToken,
    is_suspect: AtomicBool,
    suspected: Notify,
    lag_micros: AtomicU64,
}

impl Member {
    pub(super) fn new(address: String, id: &str, incarnation: Bytes, channel: Connection) -> Self {
        Self {
            address,
            idle_streams: IdleStreams::default(),
            seed: xxh3_64(id.as_bytes()),
            incarnation,
            channel,
            lost: CancellationToken::new(),
            is_suspect: false.into(),
            suspected: Notify::new(),
            lag_micros: 0.into(),
        }
    }

    pub fn channel(&self) -> Connection {
        self.channel.clone()
    }

    /// Resolves once heartbeats say that the server is dead or hung.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        self.lost.clone().cancelled_owned()
    }

    /// Says that a call just failed. Others are preferred until it answers a heartbeat.
    pub fn suspect(&self) {
        self.is_suspect.store(true, Relaxed);
        self.suspected.notify_one();
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.is_suspect.load(Relaxed)
    }

    pub(super) async fn suspected(&self) {
        self.suspected.notified().await;
    }

    pub(super) fn declare_lost(&self) {
        self.lost.cancel();
    }

    /// How long its recent heartbeats took.
    pub(super) fn lag(&self) -> Duration {
        Duration::from_micros(self.lag_micros.load(Relaxed))
    }

    /// Records how long the current heartbeat has taken so far.
    pub(super) fn note_wait(&self, earlier_lag: Duration, waited: Duration) {
        let total = earlier_lag.as_micros() as u64 * (SMOOTHING - 1) + waited.as_micros() as u64;
        self.lag_micros.store(total / SMOOTHING, Relaxed);
    }

    pub(super) fn note_answer(&self) {
        self.is_suspect.store(false, Relaxed);
    }

    pub fn is_among(&self, members: &[Arc<Self>]) -> bool {
        members.iter().any(|member| std::ptr::eq(&**member, self))
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.address)
    }
}
