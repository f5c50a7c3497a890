//! The rounds of a GROUP BY. Few groups are merged here. Many are bounded if the order allows, and
//! otherwise exchanged between the servers, so the broker never holds them.

use std::time::Instant;

use arrow::array::RecordBatch;
use bytes::Bytes;
use tamis_aggregate::{Accumulator, Order};
use tamis_common::{
    Error, Result, Spread,
    program::{Shortcut, tuning},
};
use tamis_proto::internal::{
    Buckets, Crowded, Exchange, Group, Hold, KeyValues, Peer, command::Step, reply::Outcome,
};
use tamis_vector::hash::KeyHasher;

use super::attempt::{Attempt, Sink, spread_for, unexpected_reply};

/// About what a group takes on the wire.
const GROUP_BYTES: usize = 16;

/// What a shortcut came to.
pub enum Found {
    Answer(Option<RecordBatch>),
    Nothing,
}

impl Attempt<'_> {
    /// Returns the best rows if there is a limit, and sends all rows to `sink` if there is none.
    pub async fn grouped(&mut self, sink: &Sink<'_>) -> Result<Option<RecordBatch>> {
        let program = self.program.clone();
        let give_up_if_crowded = program.may_take_passes() && !self.query.diagnostics.no_bounds;
        if let Some(crowded) =
            self.group(Group { give_up_if_crowded, ..Group::default() }, sink).await?
        {
            let mut found = match &program.shortcut {
                Shortcut::Ranked(ranking, _) => self.ranked(ranking, &crowded).await?,
                Shortcut::AnyGroups => self.any_groups(crowded.examples).await?,
                _ => Found::Nothing,
            };
            if matches!(found, Found::Nothing) && program.keys_only.is_some() {
                found = self.winners_first().await?;
            }
            if let Found::Answer(best) = found {
                return Ok(best);
            }
            self.group(Group::default(), sink).await?;
        }
        sink.take_best().await
    }

    pub fn new_top(&self, keys_only: bool) -> Result<Sink<'static>> {
        Sink::top(&*self.program.variant(keys_only)?, &self.query.allowance)
            .ok_or_else(unexpected_reply)
    }

    pub fn limit(&self) -> usize {
        self.program.order.as_ref().map_or(usize::MAX, |order| order.limit)
    }

    /// Groups the rows of some buckets into `top`.
    pub async fn group_only(
        &mut self,
        bits: u32,
        buckets: Vec<u64>,
        top: &Sink<'_>,
    ) -> Result<Option<RecordBatch>> {
        self.group(Group { only: Some(Buckets { bits, buckets }), ..Group::default() }, top)
            .await?;
        top.take_best().await
    }

    /// A LIMIT without an order is met by the groups of a few examples, or of a small share of the buckets.
    async fn any_groups(&mut self, examples: Option<KeyValues>) -> Result<Found> {
        const BITS: u32 = 16;
        /// A crowded query has thousands of groups, and mostly far more.
        const BUCKETS_PER_ROW: usize = 16;
        let buckets = (self.limit() + 32) * BUCKETS_PER_ROW;
        let buckets = (0..buckets.min(1 << (BITS - 2)) as u64).collect();
        let by_bucket = Group { only: Some(Buckets { bits: BITS, buckets }), ..Group::default() };
        let by_example = examples.map(|it| Group { only_values: Some(it), ..Group::default() });
        for command in by_example.into_iter().chain([by_bucket]) {
            let top = self.new_top(false)?;
            self.group(command, &top).await?;
            let best = top.take_best().await?;
            if best.as_ref().map_or(0, RecordBatch::num_rows) == self.limit() {
                return Ok(Found::Answer(best));
            }
        }
        Ok(Found::Nothing)
    }

    /// Finds the winning keys first, and builds bulky state for those alone.
    async fn winners_first(&mut self) -> Result<Found> {
        let top = self.new_top(true)?;
        self.group(Group { keys_only: true, ..Group::default() }, &top).await?;
        let Some(winners) = top.take_best().await? else { return Ok(Found::Answer(None)) };
        let keys =
            winners.columns()[..self.program.grouped()?.keys.len()].iter().map(Order::key_of);
        let hasher = KeyHasher { bits: self.query.diagnostics.hash_bits };
        let hashes = hasher.bucket_hash(&keys.collect::<Result<Vec<_>, _>>()?, winners.num_rows());
        self.group_only(u64::BITS, hashes, &self.new_top(false)?).await.map(Found::Answer)
    }

    /// Sends final groups to `sink`, unless a server gives up.
    async fn group(&mut self, command: Group, sink: &Sink<'_>) -> Result<Option<Crowded>> {
        let keys_only = command.keys_only;
        let name = match &command.only {
            Some(only) => {
                format!("group the rows of {} of 2^{} buckets", only.buckets.len(), only.bits)
            }
            None if command.only_values.is_some() => "group the rows of a few keys".into(),
            None if keys_only => "find the winning keys".into(),
            None => "group".into(),
        };
        let outcomes = self.round(name, |_| Some(Step::Group(command.clone())), sink).await?;
        let (mut partials, mut is_held, mut crowded) = (Vec::new(), false, Vec::new());
        for outcome in outcomes {
            partials.push(if let Outcome::Partial(partial) = &outcome {
                Some(partial.clone())
            } else {
                None
            });
            match outcome {
                Outcome::Finished(_) => return Ok(None),
                Outcome::Partial(_) => {}
                Outcome::Held(_) => is_held = true,
                Outcome::Crowded(part) => crowded.push(part),
                Outcome::Leaders(_) | Outcome::LostPeer(_) => return Err(unexpected_reply()),
            }
        }
        if !crowded.is_empty() {
            self.report.rounds.push("give up: there are many groups".into());
            let nearly_unique = crowded.iter().all(|part| part.nearly_unique);
            return Ok(Some(Crowded {
                nearly_unique,
                expected_rows: crowded.iter().map(|part| part.expected_rows).sum(),
                examples: crowded.into_iter().find_map(|part| part.examples),
            }));
        }
        if !is_held {
            return self
                .merge(partials.into_iter().flatten().collect(), keys_only, sink)
                .await
                .map(|()| None);
        }
        if partials.iter().any(Option::is_some) {
            let hold = |position: usize| {
                partials[position].clone().map(|partial| Step::Hold(Hold { partial, keys_only }))
            };
            self.round("move the remaining groups to shards".into(), hold, &Sink::Nowhere).await?;
        }
        for stage in 0..=self.program.variant(keys_only)?.grouped()?.aggregation.side_count() {
            self.exchange(stage as u32, sink).await?;
        }
        Ok(None)
    }

    pub async fn exchange(&mut self, stage: u32, sink: &Sink<'_>) -> Result<Vec<Outcome>> {
        let peer = |link: &super::link::Link| Peer {
            address: link.member.address.clone(),
            exchange_id: link.exchange_id(),
        };
        let peers: Vec<Peer> = self.links.iter().map(peer).collect();
        let step = |position| {
            Some(Step::Exchange(Exchange {
                peers: peers.clone(),
                position: position as u32,
                stage,
            }))
        };
        let name = "exchange shards between servers and merge them".into();
        let outcomes = self.round(name, step, sink).await?;
        for outcome in &outcomes {
            if let Outcome::LostPeer(position) = outcome {
                let lost = self.links.get_mut(*position as usize).ok_or_else(unexpected_reply)?;
                lost.is_broken = true;
                let address = &lost.member.address;
                return Err(Error::Unavailable(format!("other servers cannot reach {address}")));
            }
        }
        Ok(outcomes)
    }

    async fn merge(
        &mut self,
        partials: Vec<Bytes>,
        keys_only: bool,
        sink: &Sink<'_>,
    ) -> Result<()> {
        let (started, program, allowance) =
            (Instant::now(), self.program.variant(keys_only)?, &self.query.allowance);
        let tuning = tuning(allowance, &self.query.diagnostics);
        let accumulator =
            Accumulator::new(program.grouped()?.aggregation.clone(), tuning, &allowance.budget);
        let groups = partials.iter().map(Bytes::len).sum::<usize>() / GROUP_BYTES;
        let spread = if program.has_general_exprs() { Spread::Serial } else { spread_for(groups) };
        let worker = allowance.clone();
        let top = if let Sink::Top(top, _) = sink { Some(top.clone()) } else { None };
        let merge = move || {
            let mut merged = accumulator.partial();
            partials
                .iter()
                .try_for_each(|partial| accumulator.add_encoded(&mut merged, partial))?;
            program.finish_whole(&accumulator, &mut merged, top.as_deref(), &worker)
        };
        let batch = allowance.call(spread, merge).await?;
        self.report.broker.merge_micros += started.elapsed().as_micros() as u64;
        match batch {
            Some(batch) => sink.accept(batch).await,
            None => Ok(()),
        }
    }
}
