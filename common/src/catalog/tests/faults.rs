//! Failing stores, crashed loads and their files.

use std::{sync::atomic::Ordering::SeqCst, time::Instant};

use super::{faulty_store::Fault, *};
use crate::catalog::table::{FRESH_FOR, STALE_AFTER};

/// Fails calls from the `first`, and says whether the load got that far.
async fn survives(old: &[i64], fault: Fault, first: usize, count: usize) -> bool {
    let case = format!("{fault:?} at {first} for {count} after {old:?}");
    let (fixture, new) = (Fixture::in_memory(), [old, &[10, 100]].concat());
    if !old.is_empty() {
        load(&*fixture.open().await, None, old).await.unwrap();
    }
    let (catalog, faults) = fixture.open_faulty().await;
    faults.fail(first..first + count, fault);
    let outcome = load(&catalog, Some("once"), &[10, 100]).await;
    let was_reached = faults.calls.load(SeqCst) > first;
    let found = fixture.values().await;
    assert!(found == new || found == old && outcome.is_err(), "{case}: {found:?}");
    match (fault, outcome) {
        (Fault::DiskFull, Err(error)) => assert!(matches!(error, Error::TooLarge(_)), "{case}"),
        (Fault::Repeated, outcome) => assert!(!outcome.unwrap().is_repeat, "{case}"),
        _ => {}
    }

    faults.fail(0..0, fault);
    load(&catalog, Some("once"), &[10, 100]).await.unwrap();
    catalog.collect_as_of(in_days(2)).await.unwrap();
    assert_eq!(fixture.values().await, new, "{case}");
    assert_eq!(stored(&catalog, "data").await, new.len(), "{case}");
    was_reached
}

#[tokio::test]
async fn failing_each_call_of_a_load_leaves_the_table_whole() {
    for fault in [Fault::Refused, Fault::Unanswered, Fault::Repeated, Fault::DiskFull] {
        // A store that stays down, like a crash, also stops the load from clearing up.
        for (old, count) in [(&[][..], 1), (&[1], 1), (&[], 1000), (&[1], 1000)] {
            let mut first = 0;
            while survives(old, fault, first, count).await {
                first += 1;
            }
            assert!(first >= 8, "a load makes more calls than {first}");
        }
    }
}

#[tokio::test]
async fn a_write_that_cannot_be_read_back_is_not_taken_for_another_writers() {
    let (catalog, faults) = Fixture::in_memory().open_faulty().await;
    let (store, bytes) = (catalog.store(), bytes::Bytes::from("mine"));
    faults.fail(0..3, Fault::Obstructed);
    assert!(store.create(&"soon".into(), bytes.clone()).await.unwrap());
    faults.fail(0..1000, Fault::Obstructed);
    assert!(matches!(store.create(&"never".into(), bytes).await, Err(Error::Unavailable(_))));
}

#[tokio::test]
async fn an_aborted_load_deletes_its_files() {
    let fixture = Fixture::new();
    let staged = stage(&*fixture.open().await, &[1, 2]).await.unwrap();
    assert_eq!(fixture.data_files().len(), 2);
    drop(staged);
    eventually("the files are deleted", async || fixture.data_files().is_empty()).await;
    assert!(matches!(fixture.latest().await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn old_orphans_are_collected_and_nothing_else() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    load(&catalog, None, &[1]).await.unwrap();
    let (committed, id) = (fixture.data_files(), fixture.latest().await.unwrap().id.clone());
    stage(&catalog, &[2]).await.unwrap().hand_over().unwrap();
    std::fs::write(fixture.path(format!("data/{id}/half-written.seg#1")), "3").unwrap();

    assert_eq!(catalog.collect_as_of(in_days(0)).await.unwrap(), 0);
    assert_eq!(catalog.collect_as_of(in_days(2)).await.unwrap(), 2);
    assert_eq!(fixture.data_files(), committed);
    assert_eq!(fixture.latest().await.unwrap().version, 1);
}

#[tokio::test]
async fn a_paused_load_never_commits_a_collected_file() {
    for first in 0.. {
        let fixture = Fixture::new();
        let (paused, (collector, faults)) = (fixture.open().await, fixture.open_faulty().await);
        let staged = stage(&paused, &[1, 2]).await.unwrap();
        faults.fail(first..usize::MAX, Fault::Refused);
        let collected = collector.collect_as_of(in_days(2)).await;
        let outcome = paused.commit(TABLE, append(staged)).await;
        let expected: &[i64] = if outcome.is_ok() { &[1, 2] } else { &[] };
        assert_eq!(fixture.values().await, expected, "the collector stopped at call {first}");
        if collected.is_ok() {
            assert!(outcome.unwrap_err().to_string().contains("collected"));
            break;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collector_that_races_loads_takes_no_committed_file() {
    let fixture = Fixture::new();
    let (writer, collector) = (fixture.open().await, fixture.open().await);
    let mut landed = Vec::new();
    for value in 0..60 {
        let staged = stage(&writer, &[value]).await.unwrap();
        let commit = async {
            tokio::time::sleep(Duration::from_micros(50 * value as u64)).await;
            writer.commit(TABLE, append(staged)).await
        };
        let (outcome, collected) = tokio::join!(commit, collector.collect_as_of(in_days(2)));
        collected.unwrap();
        landed.extend(outcome.is_ok().then_some(value));
    }
    assert_eq!(fixture.values().await, landed);
}

#[tokio::test]
async fn a_catalog_that_cannot_refresh_answers_only_for_a_while() {
    let fixture = Fixture::new();
    let (catalog, faults) = fixture.open_faulty().await;
    load(&catalog, None, &[1]).await.unwrap();
    let age = |age| catalog.entry(TABLE).unwrap().view.write().read_at = Some(Instant::now() - age);
    let ask = async |version| catalog.table(TABLE, version).await.map(|found| found.version);

    faults.fail(0..usize::MAX, Fault::Refused);
    age(2 * FRESH_FOR);
    assert_eq!(ask(Version::Latest).await.unwrap(), 1);
    age(STALE_AFTER + FRESH_FOR);
    assert!(matches!(ask(Version::Latest).await, Err(Error::Unavailable(_))));
    assert_eq!(ask(Version::Exactly(1)).await.unwrap(), 1);

    faults.fail(0..0, Fault::Refused);
    std::fs::rename(fixture.path("tables"), fixture.path("away")).unwrap();
    assert!(matches!(ask(Version::Latest).await, Err(Error::Unavailable(_))));
    assert!(matches!(load(&catalog, None, &[2]).await, Err(Error::Unavailable(_))));
    std::fs::rename(fixture.path("away"), fixture.path("tables")).unwrap();
    assert_eq!(ask(Version::Latest).await.unwrap(), 1);
}
