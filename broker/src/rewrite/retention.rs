//! Drops the files of periods that have outlived the table's retention. It reads no rows.

use chrono::Utc;
use roaring::RoaringBitmap;
use tamis_common::{
    Error, Result,
    catalog::{Landed, Operation, Proposal, Removal, Snapshot},
    telemetry::{Change, ChangeKind, TraceParent},
};

use crate::load::{Clock, Loader, moment_of};

/// `None` if nothing is that old.
pub async fn expire(
    loader: &Loader,
    table: &Snapshot,
    trace: &TraceParent,
) -> Result<Option<Landed>> {
    let Some(files) = expired(table).filter(|files| !files.is_empty()) else { return Ok(None) };
    let settings = table.settings.clone();
    let still_applies = move |latest: &Snapshot| {
        let changed = || Error::Conflict("the table's settings changed meanwhile".into());
        (latest.settings == settings).then_some(()).ok_or_else(changed)
    };
    let mut proposal = Proposal {
        remove: Removal::Files(files),
        check: Some(Box::new(still_applies)),
        ..Proposal::new(Operation::Expire, table.schema.clone(), loader.catalog.stage(&table.id)?)
    };
    let change = Change::start(ChangeKind::Expire, &table.name, trace);
    let outcome = loader.commit(&table.name, &mut proposal).await;
    change.end(outcome.as_ref().map(|landed| landed.rows_removed));
    outcome.map(Some)
}

/// A row without a time has no age, so a file with one stays.
fn expired(table: &Snapshot) -> Option<RoaringBitmap> {
    let age_seconds = table.settings.retention_seconds?;
    let clock = Clock::of(&table.settings, &table.schema)?;
    let first_kept = clock.first_period_kept(moment_of(Utc::now()), age_seconds);
    let has_expired = |&file: &u32| match clock.span_of(table, file) {
        (Some((_, last)), false) => i128::from(clock.period_of(last)) < first_kept,
        _ => false,
    };
    Some(table.live().iter().filter(has_expired).collect())
}
