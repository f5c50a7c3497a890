//! Runs the fragments that arrive on a broker's stream, a round at a time.

mod bound;
mod examples;
mod exchange;
mod group;
mod merge;
mod replies;
mod select;
mod session;
mod summary;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use quick_cache::{Weighter, sync::Cache};
use tamis_common::{Compute, Error, program::Program, rpc::Dialer};
use tamis_proto::internal::{Command, Reply};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use crate::holdings::Holdings;
use exchange::Exchanges;
use replies::Replies;
use session::Session;

/// The most that cached programs weigh together, and the least that one does, in encoded bytes.
const PROGRAMS_BYTES: u64 = 4 << 20;
const PROGRAM_BYTES: u64 = 1 << 10;

/// A table id and an encoded fragment.
type ProgramKey = (String, Bytes);

/// What all fragments on this server share.
pub struct Node {
    pub holdings: Holdings,
    pub compute: Compute,
    pub exchanges: Exchanges,
    pub draining: CancellationToken,
    programs: Cache<ProgramKey, Arc<Program>, ByLength>,
    /// Each running fragment holds a clone.
    running: Arc<()>,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<ProgramKey, Arc<Program>> for ByLength {
    fn weight(&self, (_, fragment): &ProgramKey, _: &Arc<Program>) -> u64 {
        PROGRAM_BYTES + fragment.len() as u64
    }
}

impl Node {
    pub fn new(holdings: Holdings, compute: Compute, dialer: Dialer) -> Self {
        Self {
            holdings,
            compute,
            exchanges: Exchanges::new(dialer),
            draining: CancellationToken::new(),
            programs: Cache::with_weighter(
                (PROGRAMS_BYTES / PROGRAM_BYTES) as usize,
                PROGRAMS_BYTES,
                ByLength,
            ),
            running: Arc::default(),
        }
    }

    pub fn running_queries(&self) -> usize {
        Arc::strong_count(&self.running) - 1
    }
}

/// Ends with the first failure, or when the broker hangs up, which also stops the work.
pub async fn serve(
    node: Arc<Node>,
    mut commands: Streaming<Command>,
    sender: mpsc::Sender<Result<Reply, Status>>,
) {
    let replies = Replies::new(sender.clone());
    let work = async {
        loop {
            let command = tokio::select! {
                biased;
                command = commands.message() => command?,
                () = node.draining.cancelled() => None,
            };
            let Some(Command { start: Some(start), step }) = command else {
                return Ok::<_, Error>(());
            };
            let allowance = node.compute.allow(Duration::from_micros(start.timeout_micros));
            let (control, _running) = (allowance.control.clone(), node.running.clone());
            let _stops_the_work = control.cancel_on_drop();
            let session = async {
                Session::start(&node, allowance, start)
                    .await?
                    .run(step, &mut commands, &replies)
                    .await
            };
            control.guard(session).await?;
        }
    };
    let result = tokio::select! {
        biased;
        () = sender.closed() => Ok(()),
        result = work => result,
    };
    if let Err(error) = result {
        let _ = sender.send(Err(error.into())).await;
    }
}
