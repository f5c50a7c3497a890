//! Counts and extremes of a whole table, which its log already holds.

use arrow::array::RecordBatch;
use tamis_common::{Result, Spread};

use super::Scan;
use crate::query::Query;

/// So many files' bounds are read sooner than a server could be asked.
const MOST_FILES: u64 = 4096;

/// The fragment's one row, if no server is needed for it.
pub(super) async fn of(query: &Query, scan: &Scan) -> Result<Option<RecordBatch>> {
    let (program, snapshot) = (&scan.program, &scan.snapshot);
    let is_plain = program.fragment.filter.is_none() && program.order.is_none();
    let grouping = program.grouping.as_ref().filter(|grouping| {
        let is_quick = grouping.inputs.is_empty() || snapshot.live().len() <= MOST_FILES;
        is_plain && is_quick && grouping.having.is_none() && !query.diagnostics.no_pruning
    });
    let Some(grouping) = grouping else { return Ok(None) };
    let Some(groups) = grouping.summarise(snapshot.rows(), |column| {
        let zones = snapshot.live().iter().map(|file| snapshot.zone(file, column));
        (tamis_vector::union_of(zones), None)
    }) else {
        return Ok(None);
    };
    let (program, allowance) = (program.clone(), query.allowance.clone());
    let spread = if program.has_general_exprs() { Spread::Serial } else { Spread::Inline };
    query.allowance.call(spread, move || program.finish(groups, None, &allowance)).await
}
