//! Puts rows in the table's order, and ends a file wherever the period changes.
//!
//! Without `sort_by`, pieces that come in time order go straight on, and only the others are sorted.

use std::{collections::HashSet, ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, RecordBatch},
    compute::partition,
};
use tamis_common::{Allowance, Error, Result, Spread, catalog::Staged};
use tokio::runtime::Handle;

use super::{
    dealer::Dealer,
    periods::Moment,
    pieces::Piece,
    sort::{Order, Sorter},
};

/// Over ten years of hours. Each takes a file, so more suggest a period that was chosen wrongly.
const MAX_PERIODS: usize = 100_000;

/// Consecutive rows of one period, or with NULL times.
struct Stretch {
    period: Option<i64>,
    rows: Range<usize>,
}

pub struct Arranger {
    pub order: Order,
    /// Where every row must lie.
    within: Option<Range<Moment>>,
    allowance: Allowance,
    sorter: Sorter,
    dealer: Dealer,
    /// That of the last row that the dealer got.
    period: Option<i64>,
    periods_seen: HashSet<Option<i64>>,
}

impl Arranger {
    pub fn new(
        order: Order,
        within: Option<Range<Moment>>,
        dealer: Dealer,
        allowance: Allowance,
        runtime: Handle,
    ) -> Self {
        let sorter = Sorter::new(order.clone(), allowance.clone(), runtime);
        Self {
            order,
            within,
            allowance,
            sorter,
            dealer,
            period: None,
            periods_seen: HashSet::new(),
        }
    }

    /// The piece has the same columns as all others since the last [`Self::flush`].
    pub async fn push(&mut self, piece: Piece) -> Result<()> {
        let stretches = self.stretches(&piece.batch).await?;
        self.periods_seen.extend(stretches.iter().map(|stretch| stretch.period));
        if self.periods_seen.len() > MAX_PERIODS {
            let text =
                format!("a load spans at most {MAX_PERIODS} periods; choose a longer period");
            return Err(Error::TooLarge(text));
        }
        let periods = [self.period].into_iter().chain(stretches.iter().map(|it| it.period));
        if self.order.columns.is_empty() && periods.is_sorted() {
            self.deal(piece, stretches).await
        } else {
            self.sorter.push(piece.batch).await
        }
    }

    /// Sends off all rows so far.
    pub async fn flush(&mut self) -> Result<()> {
        if let Some(mut sorted) = self.sorter.take() {
            while let Some(batch) = sorted.next().await? {
                let stretches = self.stretches(&batch).await?;
                self.deal(batch.into(), stretches).await?;
            }
        }
        self.period = None;
        self.dealer.end_file().await
    }

    pub async fn finish(mut self) -> Result<Staged> {
        self.flush().await?;
        self.dealer.finish().await
    }

    async fn stretches(&self, batch: &RecordBatch) -> Result<Vec<Stretch>> {
        let Some(clock) = self.order.clock else {
            return Ok(vec![Stretch { period: None, rows: 0..batch.num_rows() }]);
        };
        let (batch, within) = (batch.clone(), self.within.clone());
        let find = move || {
            within.map_or(Ok(()), |range| clock.check_within(&batch, &range))?;
            let periods = clock.periods(&batch)?;
            let ranges = partition(&[Arc::new(periods.clone()) as ArrayRef])?.ranges();
            let stretch = |rows: Range<usize>| {
                let period = periods.is_valid(rows.start).then(|| periods.value(rows.start));
                Stretch { period, rows }
            };
            Ok(ranges.into_iter().map(stretch).collect())
        };
        self.allowance.call(Spread::Serial, find).await
    }

    async fn deal(&mut self, piece: Piece, stretches: Vec<Stretch>) -> Result<()> {
        let mut message = piece.message.filter(|_| stretches.len() == 1);
        for Stretch { period, rows } in stretches {
            if period != self.period {
                self.dealer.end_file().await?;
                self.period = period;
            }
            let batch = piece.batch.slice(rows.start, rows.len());
            self.dealer.push(Piece { batch, message: message.take() }).await?;
        }
        Ok(())
    }
}
