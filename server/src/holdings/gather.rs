//! Brings a query's files from a bucket side by side, so that no query thread waits for them.

use std::{collections::BTreeSet, sync::Arc};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, ok, try_join_all},
    stream,
};
use tamis_common::{Allowance, Result, Spread};
use tamis_segment::FileFilter;
use tamis_vector::Predicate;

use super::{HeldFile, REQUESTS_AT_ONCE};
use crate::probe::{INLINE_PROBES, may_hold};

type Fetching = BoxFuture<'static, Result<()>>;

/// Leaves out each file that is not local and whose filters rule it out, and counts its segments.
pub async fn sift(
    mut files: Vec<Arc<HeldFile>>,
    predicate: &Predicate,
    allowance: &Allowance,
) -> Result<(Vec<Arc<HeldFile>>, u64)> {
    if predicate.probes() == 0 || files.iter().all(|file| file.is_local()) {
        return Ok((files, 0));
    }
    let predicate = Arc::new(predicate.clone());
    let judge = |file| may_match(file, predicate.clone(), allowance.clone());
    let verdicts = stream::iter(files.clone()).map(judge).buffered(REQUESTS_AT_ONCE);
    let mut verdicts = verdicts.try_collect::<Vec<_>>().await?.into_iter();
    let skipped = files.extract_if(.., |_| verdicts.next() == Some(false));
    let skipped_segments = skipped.map(|file| file.footer().segment_count() as u64).sum();
    Ok((files, skipped_segments))
}

async fn may_match(
    file: Arc<HeldFile>,
    predicate: Arc<Predicate>,
    allowance: Allowance,
) -> Result<bool> {
    let Some(remote) = file.remote().filter(|remote| !remote.is_local()) else { return Ok(true) };
    let mut columns = BTreeSet::new();
    add_looked_up_columns(&predicate, &mut columns);
    let pieces: Vec<_> =
        columns.into_iter().filter_map(|column| Some((column, remote.filter(column)?))).collect();
    let filters = try_join_all(pieces.iter().map(|(_, piece)| remote.cache.fetch(piece))).await?;
    let spread = if predicate.probes() <= INLINE_PROBES { Spread::Inline } else { Spread::Serial };
    let probe = move || {
        may_hold(&predicate, &mut |column, test| match pieces
            .iter()
            .position(|(known, _)| *known == column)
            .zip(test.looked_up())
        {
            Some((at, set)) => file.checked(FileFilter::may_hold(&filters[at], set)),
            None => Ok(true),
        })
    };
    allowance.call(spread, probe).await
}

fn add_looked_up_columns(predicate: &Predicate, columns: &mut BTreeSet<usize>) {
    match predicate {
        Predicate::All(parts) | Predicate::Any(parts) => {
            parts.iter().for_each(|part| add_looked_up_columns(part, columns));
        }
        Predicate::Column { column, test } => columns.extend(test.looked_up().map(|_| *column)),
        Predicate::Opaque(_) => {}
    }
}

/// Makes files local, up to half the cache. More would evict the first before they are read, so
/// the rest are left to [`HeldFile::mapped`].
pub fn fetch<'a>(files: impl IntoIterator<Item = &'a Arc<HeldFile>>) -> Fetching {
    let mut files = files.into_iter().peekable();
    let Some(first) = files.peek().and_then(|file| file.remote()) else { return ok(()).boxed() };
    let room_bytes = first.cache.limit_bytes / 2;
    fetch_within(files, room_bytes)
}

pub(super) fn fetch_within<'a>(
    files: impl Iterator<Item = &'a Arc<HeldFile>>,
    mut room_bytes: u64,
) -> Fetching {
    let absent = files.filter_map(|file| file.remote()).filter(|file| !file.is_local());
    let fitting = absent.filter_map(|file| {
        room_bytes = room_bytes.checked_sub(file.cache.room_for(&file.whole))?;
        Some((file.cache.clone(), file.whole.clone()))
    });
    let fetches = stream::iter(fitting.collect::<Vec<_>>()).map(Ok);
    let fetches = fetches.try_for_each_concurrent(REQUESTS_AT_ONCE, |(cache, piece)| async move {
        cache.fetch(&piece).await.map(drop)
    });
    fetches.boxed()
}
