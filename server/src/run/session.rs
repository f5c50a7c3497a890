//! One fragment on one server, from its first round to its last.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use prost::Message;
use tamis_aggregate::bound::Sketch;
use tamis_common::{
    Allowance, Error, Result, Spread,
    catalog::Snapshot,
    expr::decode_values,
    program::Program,
    telemetry::{Span, metrics},
};
use tamis_proto::{
    internal::{Command, Exchange, Fragment, Reply, Start, command::Step, reply::Outcome},
    v1::QueryStats,
};
use tonic::Streaming;

use super::{Node, Replies, bound, exchange::Shards, group, merge, replies::ending, select};
use crate::scan::Scan;

/// Operands up to this size are bound quicker than the pool could be asked to.
const INLINE_OPERAND_BYTES: usize = 16 << 10;

pub struct Session<'a> {
    node: &'a Node,
    scan: Arc<Scan>,
    /// Empty if this server has no peers.
    exchange_id: Bytes,
    /// Only the figures that the scan does not keep.
    stats: QueryStats,
    /// Kept in case the broker asks for all its scores.
    sketch: Option<Sketch>,
    /// The time so far, without the waits between rounds.
    busy: Duration,
    span: Span,
}

/// How a round ends.
#[expect(clippy::large_enum_variant, reason = "a round makes just one")]
pub enum Round {
    Reply(Reply),
    /// With state to merge, either here or through an exchange.
    Sharded(Shards),
}

async fn program_of(
    node: &Node,
    allowance: &Allowance,
    snapshot: &Snapshot,
    fragment: Bytes,
) -> Result<Arc<Program>> {
    let key = (snapshot.id.clone(), fragment);
    // Versions of a table may differ in their columns.
    let types = snapshot.schema.fields().iter().map(|field| field.data_type());
    if let Some(program) = node.programs.get(&key).filter(|it| types.eq(&it.column_types)) {
        return Ok(program);
    }
    let (encoded, schema) = (key.1.clone(), snapshot.schema.clone());
    let compile = move || {
        let fragment =
            Fragment::decode(encoded).map_err(|error| Error::Internal(error.to_string()))?;
        Program::new(fragment, &schema).map(Arc::new)
    };
    let program = allowance.call(Spread::Serial, compile).await?;
    // The request's bytes may be a slice of a much larger buffer.
    node.programs.insert((key.0, Bytes::copy_from_slice(&key.1)), program.clone());
    Ok(program)
}

/// Fetches and prunes the files.
async fn prepare(node: &Node, allowance: Allowance, start: Start, span: &Span) -> Result<Scan> {
    let Start { files, fragment, operands, diagnostics, .. } = start;
    let (set, opening) = (files.unwrap_or_default(), span.child("open"));
    let snapshot = node.holdings.snapshot(&set).await?;
    let program = program_of(node, &allowance, &snapshot, fragment).await?;
    let files = node.holdings.open(&snapshot, &set, &allowance).await?;
    opening.set_count("tamis.files", files.len() as u64);
    drop(opening);

    let _pruning = span.child("prune");
    let is_short =
        operands.iter().map(|values| values.data.len()).sum::<usize>() <= INLINE_OPERAND_BYTES;
    let unbound = program.clone();
    let bind = move || {
        unbound.filter.bind(&operands.iter().map(decode_values).collect::<Result<Vec<_>>>()?)
    };
    let filter =
        allowance.call(if is_short { Spread::Inline } else { Spread::Serial }, bind).await?;
    Scan::new(allowance, diagnostics.unwrap_or_default(), program, filter, files).await
}

impl<'a> Session<'a> {
    pub async fn start(node: &'a Node, allowance: Allowance, start: Start) -> Result<Self> {
        let (started, exchange_id) = (Instant::now(), start.exchange_id.clone());
        let span = Span::continuing("run fragment", &start.traceparent);
        let scan = prepare(node, allowance, start, &span).await;
        Ok(Self {
            node,
            scan: Arc::new(scan.inspect_err(|error| span.fail(error))?),
            exchange_id,
            stats: QueryStats::default(),
            sketch: None,
            busy: started.elapsed(),
            span,
        })
    }

    pub async fn run(
        mut self,
        mut step: Option<Step>,
        commands: &mut Streaming<Command>,
        replies: &Replies,
    ) -> Result<()> {
        let _forgets_shards = self.node.exchanges.lease(self.exchange_id.clone());
        let mut is_open = false;
        while let Some(next) = step {
            let started = Instant::now();
            self.span.resume();
            let reply = self.round(next, replies).await;
            self.span.pause();
            self.busy += started.elapsed();
            let mut reply = reply.inspect_err(|error| self.span.fail(error))?;
            is_open |= !matches!(reply.outcome, Some(Outcome::Finished(_) | Outcome::Partial(_)));
            reply.stats = Some(self.stats());
            replies.send(Reply { is_open, ..reply }).await?;
            step = if is_open {
                commands.message().await?.and_then(|command| command.step)
            } else {
                None
            };
        }
        Ok(())
    }

    fn stats(&self) -> QueryStats {
        let QueryStats { scan_micros, merge_micros, bytes_exchanged, .. } = self.stats;
        QueryStats { scan_micros, merge_micros, bytes_exchanged, ..self.scan.stats() }
    }

    async fn round(&mut self, step: Step, replies: &Replies) -> Result<Reply> {
        let (scan, started) = (&self.scan, Instant::now());
        let (is_alone, span) = (self.exchange_id.is_empty(), self.span.child(self.name_of(&step)));
        let round = match step {
            Step::Select(_) => Round::Reply(select::run(scan, replies).await?),
            Step::Group(command) => group::run(scan, command, is_alone, replies).await?,
            Step::Hold(partial) => Round::Sharded(group::hold(scan, partial).await?),
            Step::Sketch(command) => {
                let (reply, sketch) = bound::sketch(scan, command).await?;
                self.sketch = Some(sketch);
                Round::Reply(reply)
            }
            Step::ShareSketch(command) => {
                Round::Sharded(bound::share(scan, self.sketch.take(), command).await?)
            }
            Step::Repeats(command) => Round::Sharded(bound::repeats(scan, command).await?),
            Step::Exchange(command) => return self.exchange(command, span, replies).await,
        };
        drop(span);
        let scanned = Instant::now();
        self.stats.scan_micros += (scanned - started).as_micros() as u64;
        match round {
            Round::Reply(reply) => Ok(reply),
            Round::Sharded(shards) if is_alone => {
                let _merging = self.span.child(self.name_of_merge());
                let reply = merge::all_stages(scan, &shards, replies).await?;
                self.stats.merge_micros += scanned.elapsed().as_micros() as u64;
                Ok(reply)
            }
            Round::Sharded(shards) => {
                self.node.exchanges.publish(self.exchange_id.clone(), shards);
                Ok(ending(Outcome::Held(Default::default())))
            }
        }
    }

    async fn exchange(
        &mut self,
        command: Exchange,
        pulling: Span,
        replies: &Replies,
    ) -> Result<Reply> {
        let (exchanges, started) = (&self.node.exchanges, Instant::now());
        let shards = exchanges.get(&self.exchange_id)?;
        let pulled = exchanges.pull(&shards, &command).await;
        self.stats.bytes_exchanged += match pulled.inspect_err(|(_, error)| pulling.fail(error)) {
            Ok(bytes) => bytes,
            Err((peer, Error::Unavailable(_))) => return Ok(ending(Outcome::LostPeer(peer))),
            Err((_, error)) => return Err(error),
        };
        drop(pulling);
        let _merging = self.span.child(self.name_of_merge());
        let owned = merge::Owned { first: command.position as usize, stride: command.peers.len() };
        let reply =
            merge::stage(&self.scan, &shards, command.stage as usize, owned, replies).await?;
        self.stats.merge_micros += started.elapsed().as_micros() as u64;
        Ok(reply)
    }

    fn keeps_best(&self) -> bool {
        self.scan.program.order.as_ref().is_some_and(|order| !order.directions.is_empty())
    }

    fn name_of(&self, step: &Step) -> &'static str {
        match step {
            Step::Select(_) if self.keeps_best() => "top-k scan",
            Step::Select(_) | Step::Group(_) => "scan",
            Step::Sketch(_) | Step::ShareSketch(_) | Step::Repeats(_) => "top-k bounds",
            Step::Hold(_) => "shard",
            Step::Exchange(_) => "exchange",
        }
    }

    fn name_of_merge(&self) -> &'static str {
        if self.keeps_best() { "top-k merge" } else { "merge shards" }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        metrics().count_fragment(self.busy);
        if self.span.is_sampled() {
            self.span.set_stats(&self.stats());
        }
    }
}
