//! Runs a fragment without grouping: a stream of rows, or the best few of them.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow::array::RecordBatch;
use tamis_aggregate::{Order, TopRows};
use tamis_common::{Result, Spread};
use tamis_proto::internal::Reply;
use tamis_segment::Rows;
use tamis_vector::{Scalar, Verdict, Zones, set_bits};

use super::{Replies, merge, replies::messages_of};
use crate::scan::{Block, Morsel, Scan};

pub async fn run(scan: &Arc<Scan>, replies: &Replies) -> Result<Reply> {
    match &scan.program.order {
        Some(order) if !order.directions.is_empty() => best_rows(scan, order, replies).await,
        order => {
            first_rows(scan, order.as_ref().map_or(usize::MAX, |order| order.limit), replies).await
        }
    }
}

fn materialise(scan: &Scan, block: &Block<'_>, rows: &Rows) -> Result<RecordBatch> {
    let columns = scan.program.carried.iter().map(|expr| block.array(expr, rows));
    scan.program.batch(columns.collect::<Result<_>>()?, rows.len())
}

/// Works in waves, so that a slow reader holds up no thread and little memory.
async fn first_rows(scan: &Arc<Scan>, limit: usize, replies: &Replies) -> Result<Reply> {
    let wanted = Arc::new(AtomicUsize::new(limit));
    let (mut next, mut messages) = (0, Vec::new());
    while next < scan.morsels.len() && wanted.load(Relaxed) > 0 {
        replies.rows(std::mem::take(&mut messages)).await?;
        let most_rows = (2 * scan.allowance.pool.threads()) << 16;
        let (first, mut rows) = (next, 0);
        while next < scan.morsels.len() && rows < most_rows {
            rows += scan.rows_in(&scan.morsels[next]);
            next += 1;
        }
        scan.fetch(scan.morsels[first..next].iter()).await?;
        let (worker, wanted) = (scan.clone(), wanted.clone());
        let step = move |index: usize| {
            let mut morsel = worker.morsels[first + index];
            if wanted.load(Relaxed) > 0 && worker.program.has_row_limit() {
                morsel = worker.narrow(morsel)?;
            }
            if wanted.load(Relaxed) == 0 || morsel.segments.some == 0 {
                return Ok(Vec::new());
            }
            let (block, rows) = worker.read(&morsel)?;
            let before =
                wanted.update(Relaxed, Relaxed, |wanted| wanted.saturating_sub(rows.len()));
            let rows = rows.slice(0..rows.len().min(before));
            messages_of(
                (!rows.is_empty()).then(|| materialise(&worker, &block, &rows)).transpose()?,
            )
        };
        // Building rows costs far more than filtering them.
        let spread = scan.spread_for(rows.min(limit).saturating_mul(8).max(rows / (next - first)));
        messages = scan.allowance.map(spread, next - first, step).await?.concat();
    }
    replies.finish(messages).await
}

/// The limit pruner: visits blocks and segments best first by the first sort key's statistics, and
/// stops where those cannot beat the K-th row so far.
struct BestFirst {
    scan: Arc<Scan>,
    top: Arc<TopRows>,
    /// The stored column that the order starts with.
    column: Option<usize>,
}

impl BestFirst {
    fn best<'a>(&self, zones: &'a Zones, zone: usize, column: usize) -> Option<Scalar<'a>> {
        let is_float = self.scan.program.column_types[column].is_floating();
        self.top.boundary.order.directions[0].best_of(zones.get(zone), is_float)
    }

    fn best_in_block(&self, morsel: &Morsel, column: usize) -> Option<Scalar<'_>> {
        self.best(
            &self.scan.footer(morsel).column(column).block_zones,
            morsel.block as usize,
            column,
        )
    }

    fn sorted_morsels(&self) -> Vec<Morsel> {
        let Some(column) = self.column else { return self.scan.morsels.clone() };
        let mut ranked: Vec<_> = self
            .scan
            .morsels
            .iter()
            .map(|morsel| (self.best_in_block(morsel, column), morsel))
            .collect();
        ranked.sort_by(|a, b| self.top.boundary.order.directions[0].compare(a.0, b.0));
        ranked.into_iter().map(|(_, morsel)| *morsel).collect()
    }

    fn visit(&self, morsel: Morsel) -> Result<ControlFlow<()>> {
        let boundary = &self.top.boundary;
        if self
            .column
            .is_some_and(|column| !boundary.first_key_test()(self.best_in_block(&morsel, column)))
        {
            return Ok(ControlFlow::Break(()));
        }
        let morsel = self.scan.narrow(morsel)?;
        let Some(column) = self.column else {
            return self.offer(&morsel).map(ControlFlow::Continue);
        };

        let footer = self.scan.footer(&morsel);
        let (zones, first) =
            (&footer.column(column).segment_zones, footer.segments_of(morsel.block as usize).start);
        let mut ranked: Vec<_> = set_bits(morsel.segments.some)
            .map(|bit| (self.best(zones, first + bit, column), bit))
            .collect();
        ranked.sort_by(|a, b| boundary.order.directions[0].compare(a.0, b.0));
        let (mut left, mut count) = (&ranked[..], 1);
        while let Some(next) =
            left.split_off(..count.min(left.len())).filter(|next| !next.is_empty())
        {
            let may_win = boundary.first_key_test();
            let some = next
                .iter()
                .filter(|(best, _)| may_win(*best))
                .fold(0, |mask, (_, bit)| mask | 1 << bit);
            self.offer(&Morsel {
                segments: Verdict { some, all: some & morsel.segments.all },
                ..morsel
            })?;
            count *= 4;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Reads the other sort keys only for rows whose first can win, and the outputs only for winners.
    fn offer(&self, morsel: &Morsel) -> Result<()> {
        if morsel.segments.some == 0 {
            return Ok(());
        }
        let may_win = self.column.and_then(|column| self.top.boundary.as_predicate(column));
        let (block, mut rows) = self.scan.read_part(morsel, may_win.as_ref())?;
        let sort_keys = self.scan.program.sort_keys();
        let is_unjudged = may_win.is_none() && self.top.boundary.is_set();
        if sort_keys.len() > 1 && is_unjudged && !sort_keys[0].compiled.is_volatile {
            rows = rows
                .take(&self.top.boundary.admitted(&[block.key(&sort_keys[0], &rows)?], rows.len()));
        }
        if !rows.is_empty() && !self.scan.program.has_volatile_order() {
            let keys =
                sort_keys.iter().map(|key| block.key(key, &rows)).collect::<Result<Vec<_>>>()?;
            rows = rows.take(&self.top.contenders(&keys, rows.len()));
        }
        if !rows.is_empty() {
            self.top.add(materialise(&self.scan, &block, &rows)?)?;
        }
        Ok(())
    }
}

async fn best_rows(scan: &Arc<Scan>, order: &Order, replies: &Replies) -> Result<Reply> {
    let top = Arc::new(TopRows::new(order.clone(), &scan.allowance.budget));
    let column = scan.program.sort_keys()[0].column().filter(|_| !scan.diagnostics.no_pruning);
    let search = BestFirst { scan: scan.clone(), top: top.clone(), column };
    let morsels = search.sorted_morsels();
    // The best block often settles it.
    let likely_rows = column.and(morsels.first()).map_or(scan.rows, |best| scan.rows_in(best));
    let spread = scan.spread_for(likely_rows.max(order.limit.saturating_mul(64).min(scan.rows)));
    let count = morsels.len();
    scan.allowance
        .for_each(spread, count, move |_: &mut Option<()>, index| search.visit(morsels[index]))
        .await?;
    merge::send_top(
        scan,
        top,
        if spread == Spread::Inline { spread } else { Spread::Serial },
        replies,
    )
    .await
}
