//! Long logs, the history period and collection.

use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::catalog::{
    LONGEST_QUERY,
    requests::{KEPT_COUNT, Request, Requests},
    view::RECENT_VERSIONS,
};

const LOG: &str = "tables/t/log";

async fn replace(catalog: &Catalog, value: i64) {
    catalog.commit(TABLE, propose(catalog, Operation::Replace, &[value]).await).await.unwrap();
}

/// Version `v` holds the value `v`. Returns once the checkpoints are written.
async fn replace_each(catalog: &Catalog, values: std::ops::RangeInclusive<i64>) {
    let due = (*values.end() as usize + 1) / 32;
    for value in values {
        replace(catalog, value).await;
    }
    let is_written = async || stored(catalog, "tables/t/checkpoints").await == due;
    eventually("the checkpoints are written", is_written).await;
}

#[tokio::test]
async fn a_long_log_is_read_and_extended_in_few_calls_and_then_trimmed() {
    let fixture = Fixture::in_memory();
    let (writer, faults) = fixture.open_faulty().await;
    let calls_to_replace = async |value| {
        let before = faults.calls.load(SeqCst);
        replace(&writer, value).await;
        faults.calls.load(SeqCst) - before
    };
    load(&writer, Some("first"), &[1]).await.unwrap();
    let early = calls_to_replace(2).await;
    replace_each(&writer, 3..=999).await;
    assert_eq!(calls_to_replace(1000).await, early);

    let (reader, faults) = fixture.open_faulty().await;
    assert_eq!(reader.table(TABLE, Version::Latest).await.unwrap().version, 1000);
    assert!(faults.calls.load(SeqCst) < 32, "{faults:?}");
    for version in [1, 31, 32, 500, 999 - RECENT_VERSIONS as u64, 999] {
        for catalog in [&reader, &writer] {
            let old = catalog.table(TABLE, Version::Exactly(version)).await.unwrap();
            assert_eq!(contents(catalog, &old).await, [version as i64]);
        }
    }
    let history = reader.history(TABLE, 70, &|_| true).await.unwrap();
    assert!(history.iter().map(|commit| commit.version).eq((931..=1000).rev()));

    assert_eq!(reader.collect_as_of(in_days(8)).await.unwrap(), 999);
    assert_eq!(
        (stored(&reader, LOG).await, stored(&reader, "tables/t/checkpoints").await),
        (11, 1)
    );
    let newcomer = fixture.open().await;
    assert_eq!(newcomer.begin_load(TABLE, Some("first"), None).await.unwrap().loaded_as, Some(1));
    assert_eq!(newcomer.history(TABLE, 70, &|_| true).await.unwrap().len(), 1);
    assert_eq!(fixture.values().await, [1000]);
}

#[tokio::test]
async fn a_replaced_file_outlives_the_history_period_by_the_longest_query() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    let mut first = propose(&catalog, Operation::Append, &[1]).await;
    first.settings.history_seconds = Some(0);
    catalog.commit(TABLE, first).await.unwrap();
    replace(&catalog, 2).await;

    let (old, everyone) = (Version::Exactly(1), &|_: &str| true);
    assert!(matches!(catalog.table_among(TABLE, old, everyone).await, Err(Error::NotFound(_))));
    assert!(matches!(catalog.restore(TABLE, 1, None, everyone).await, Err(Error::NotFound(_))));
    assert_eq!(catalog.collect_as_of(SystemTime::now() + LONGEST_QUERY).await.unwrap(), 0);
    assert_eq!(contents(&catalog, &catalog.table(TABLE, old).await.unwrap()).await, [1]);

    assert_eq!(catalog.collect_as_of(SystemTime::now() + 2 * LONGEST_QUERY).await.unwrap(), 1);
    assert!(matches!(catalog.table(TABLE, old).await, Err(Error::NotFound(_))));
    assert_eq!((fixture.values().await, fixture.data_files().len()), (vec![2], 1));
}

#[tokio::test]
async fn a_paused_restore_never_names_a_collected_file() {
    let fixture = Fixture::in_memory();
    let (collector, (restorer, faults)) = (fixture.open().await, fixture.open_faulty().await);
    replace_each(&collector, 1..=2).await;
    let gate = faults.gate.write().await;
    let collect = async {
        eventually("the restore is writing", async || faults.writes.load(SeqCst) == 1).await;
        assert_eq!(collector.collect_as_of(in_days(8)).await.unwrap(), 1);
        drop(gate);
    };
    let (restored, ()) = tokio::join!(restorer.restore(TABLE, 1, None, &|_| true), collect);
    assert!(matches!(restored, Err(Error::NotFound(_))));
    assert_eq!(fixture.values().await, [2]);
}

#[tokio::test]
async fn a_paused_writer_does_not_win_a_deleted_number_and_misleads_no_reader() {
    let fixture = Fixture::in_memory();
    let (busy, idle) = (fixture.open().await, fixture.open().await);
    let (paused, faults) = fixture.open_faulty().await;
    replace(&busy, 1).await;
    idle.table(TABLE, Version::Latest).await.unwrap();
    let late = propose(&paused, Operation::Append, &[]).await;
    let gate = faults.gate.write().await;
    let overtake = async {
        eventually("the load is writing", async || faults.writes.load(SeqCst) == 1).await;
        replace_each(&busy, 2..=40).await;
        busy.collect_as_of(in_days(8)).await.unwrap();
        drop(gate);
    };
    let (outcome, ()) = tokio::join!(paused.commit(TABLE, late), overtake);
    assert!(matches!(outcome, Err(Error::Unavailable(_))), "{outcome:?}");
    for catalog in [idle, paused] {
        let newest = catalog.newest(TABLE, &|_| true).await.unwrap();
        assert_eq!((newest.version, contents(&catalog, &newest).await), (40, vec![40]));
    }
}

#[test]
fn a_request_id_is_forgotten_only_when_it_is_old_and_far_from_the_newest() {
    let (mut requests, count) = (Requests::default(), KEPT_COUNT as u64 + 2);
    for version in 1..=count {
        requests.insert(Request { id: version.to_string().into(), version, time_ms: version });
    }
    let day_ms = Duration::from_hours(24).as_millis() as u64;
    for (now_ms, oldest) in [(day_ms, 1), (day_ms + 2, 2), (1000 * day_ms, 3)] {
        requests.expire(now_ms);
        assert_eq!(requests.version_of(&oldest.to_string()), Some(oldest));
        assert_eq!(requests.version_of(&(oldest - 1).to_string()), None);
    }
}
