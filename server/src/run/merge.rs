//! Merges shards in parallel. Each shard picks its own best rows while it is still in cache.

use std::{ops::ControlFlow, sync::Arc};

use bytes::Bytes;
use tamis_aggregate::{Accumulator, Partial, SHARDS, TopRows};
use tamis_common::{Result, Spread, program::Program};
use tamis_proto::internal::{Nothing, Reply, reply::Outcome};

use super::{
    Replies, bound,
    exchange::Shards,
    replies::{ending, messages_of},
};
use crate::scan::Scan;

/// The shards that one server merges.
#[derive(Clone, Copy)]
pub struct Owned {
    pub first: usize,
    pub stride: usize,
}

impl Owned {
    pub fn count(self) -> usize {
        SHARDS.saturating_sub(self.first).div_ceil(self.stride)
    }

    pub fn shard(self, index: usize) -> usize {
        self.first + index * self.stride
    }
}

fn spread_of(scan: &Scan) -> Spread {
    if scan.diagnostics.serial_merge { Spread::Serial } else { Spread::Parallel }
}

/// For a server without peers.
pub async fn all_stages(scan: &Arc<Scan>, shards: &Shards, replies: &Replies) -> Result<Reply> {
    let everything = Owned { first: 0, stride: 1 };
    for side in 0..shards.last_stage() {
        stage(scan, shards, side, everything, replies).await?;
    }
    stage(scan, shards, shards.last_stage(), everything, replies).await
}

pub async fn stage(
    scan: &Arc<Scan>,
    shards: &Shards,
    stage: usize,
    owned: Owned,
    replies: &Replies,
) -> Result<Reply> {
    match shards.clone() {
        Shards::Scores(scores) => {
            let shared = scores.clone();
            let score = move |index| Ok(shared.score(owned.shard(index))?);
            scan.allowance.map(spread_of(scan), owned.count(), score).await?;
            Ok(bound::reply_with(scores.tally().leaders()))
        }
        Shards::Groups(_, accumulator) if stage < accumulator.main_stage() => {
            let shared = accumulator.clone();
            let fold = move |partial: &mut Option<Partial>, index| {
                shared.fold_side(
                    partial.get_or_insert_with(|| shared.partial()),
                    stage,
                    owned.shard(index),
                )?;
                Ok(ControlFlow::Continue(()))
            };
            let partials = scan.allowance.for_each(spread_of(scan), owned.count(), fold).await?;
            flush(scan, &accumulator, partials).await?;
            Ok(ending(Outcome::Held(Nothing {})))
        }
        Shards::Groups(program, accumulator) => {
            finish(scan, program, accumulator, owned, replies).await
        }
    }
}

/// Moves workers' groups to the shards.
pub async fn flush(
    scan: &Scan,
    accumulator: &Arc<Accumulator>,
    partials: Vec<Partial>,
) -> Result<()> {
    let accumulator = accumulator.clone();
    let flush = move |mut partial| Ok(accumulator.flush(&mut partial)?);
    scan.allowance.consume(spread_of(scan), partials, flush).await
}

async fn finish(
    scan: &Arc<Scan>,
    program: Arc<Program>,
    accumulator: Arc<Accumulator>,
    owned: Owned,
    replies: &Replies,
) -> Result<Reply> {
    let top = program.top_rows(&scan.allowance.budget);
    // Without a limit, every group is sent, a wave at a time for the sake of a slow reader.
    let wave = if top.is_some() { SHARDS } else { 2 * scan.allowance.pool.threads() };
    for first in (0..owned.count()).step_by(wave) {
        let (program, accumulator, top) = (program.clone(), accumulator.clone(), top.clone());
        let allowance = scan.allowance.clone();
        let step = move |worker: &mut Option<(Partial, Vec<Bytes>)>, index: usize| {
            let (partial, messages) =
                worker.get_or_insert_with(|| (accumulator.partial(), Vec::new()));
            let groups = accumulator.finish_shard(partial, owned.shard(first + index))?;
            match (program.finish(groups, top.as_deref(), &allowance)?, &top) {
                (Some(batch), Some(top)) => top.add(batch)?,
                (batch, _) => messages.extend(messages_of(batch)?),
            }
            Ok(ControlFlow::Continue(()))
        };
        let workers =
            scan.allowance.for_each(spread_of(scan), wave.min(owned.count() - first), step).await?;
        replies
            .rows(workers.into_iter().flat_map(|(_, messages)| messages).collect::<Vec<_>>())
            .await?;
    }
    match top {
        Some(top) => send_top(scan, top, Spread::Serial, replies).await,
        None => replies.finish(Vec::new()).await,
    }
}

pub async fn send_top(
    scan: &Scan,
    top: Arc<TopRows>,
    spread: Spread,
    replies: &Replies,
) -> Result<Reply> {
    replies.finish(scan.allowance.call(spread, move || messages_of(top.finish()?)).await?).await
}
