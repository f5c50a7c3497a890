//! Loads, versions and names when nothing fails.

use std::sync::atomic::Ordering::SeqCst;

use arrow::datatypes::TimeUnit;
use futures::{
    FutureExt,
    future::{join_all, try_join_all},
};

use super::*;

#[tokio::test]
async fn every_version_keeps_its_files_and_prunes_them() {
    let fixture = Fixture::new();
    let writer = fixture.open().await;
    let values: Vec<i64> = (0..140).collect();
    for chunk in values.chunks(35) {
        load(&writer, None, chunk).await.unwrap();
    }
    for catalog in [writer, fixture.open().await] {
        for version in 1..=4 {
            let snapshot = catalog.table("T", Version::Exactly(version)).await.unwrap();
            let held = &values[..35 * version as usize];
            assert_eq!(
                (snapshot.version, contents(&catalog, &snapshot).await),
                (version, held.to_vec())
            );
            assert_eq!(snapshot.rows() as i64, held.iter().sum::<i64>());
            let wanted: Vec<u32> = (30..=130.min(held.len() as u32 - 1)).collect();
            assert_eq!(files_between(&snapshot, 30, 130), wanted);
            let test = Test::Texts { low: vec![b'"', b'\n', 0xff, 34], high: None };
            let by_text = snapshot.prune(&Predicate::Column { column: 1, test });
            assert_eq!(by_text, (34..held.len() as u32).collect());
        }
        for version in [Version::Exactly(0), Version::Exactly(5), Version::AtLeast(5)] {
            assert!(matches!(catalog.table(TABLE, version).await, Err(Error::NotFound(_))));
        }
    }
}

#[tokio::test]
async fn column_types_survive_the_log() {
    let types = [
        DataType::Timestamp(TimeUnit::Microsecond, Some("+05:30".into())),
        DataType::Timestamp(TimeUnit::Nanosecond, Some("Europe/Paris".into())),
        DataType::Timestamp(TimeUnit::Second, None),
        DataType::Decimal128(38, -2),
        DataType::Date32,
        DataType::Date64,
        DataType::Binary,
        DataType::UInt64,
        DataType::Time32(TimeUnit::Millisecond),
        DataType::Time64(TimeUnit::Nanosecond),
        DataType::Duration(TimeUnit::Microsecond),
        DataType::new_list(DataType::Decimal128(9, 2), true),
    ];
    let fields = types.map(|data_type| Field::new(format!("\"{data_type}\n"), data_type, true));
    let (fixture, schema) = (Fixture::new(), Arc::new(Schema::new(fields.to_vec())));
    let catalog = fixture.open().await;
    let create =
        Proposal { schema: schema.clone(), ..propose(&catalog, Operation::Create, &[]).await };
    catalog.commit(TABLE, create).await.unwrap();
    assert_eq!(fixture.latest().await.unwrap().schema, schema);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_loads_all_land_and_each_request_lands_once() {
    let fixture = Fixture::new();
    let racer = async |racer: i64| {
        let catalog = fixture.open().await;
        for step in 0..10 {
            load(&catalog, None, &[10 * racer + step]).await?;
            load(&catalog, Some(&format!("shared {step}")), &[40 + step]).await?;
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..4).map(racer)).await.unwrap();
    let (catalog, latest) = (fixture.open().await, fixture.latest().await.unwrap());
    let mut values = contents(&catalog, &latest).await;
    values.sort_unstable();
    assert_eq!((latest.version, values), (50, (0..50).collect()));
    eventually("the repeats' files are deleted", async || fixture.data_files().len() == 50).await;
}

#[tokio::test]
async fn appends_that_wait_together_share_a_commit() {
    let fixture = Fixture::in_memory();
    let (catalog, faults) = fixture.open_faulty().await;
    let mut proposals = Vec::new();
    for value in 0..10 {
        let proposal = propose(&catalog, Operation::Append, &[value]).await;
        proposals.push(Proposal { request_id: Some((value % 8).to_string()), ..proposal });
    }
    proposals[3].expected_version = Some(1);
    let before = faults.writes.load(SeqCst);
    let outcomes = join_all(proposals.into_iter().map(|it| catalog.commit(TABLE, it))).await;
    assert_eq!(faults.writes.load(SeqCst) - before, 1);
    let versions: Vec<_> = outcomes.into_iter().map(|it| it.map_or(0, |it| it.version)).collect();
    assert_eq!(versions, [1, 2, 3, 0, 4, 5, 6, 7, 1, 2]);
    assert_eq!(fixture.values().await, [0, 1, 2, 4, 5, 6, 7]);
}

#[tokio::test]
async fn a_change_whose_caller_has_left_is_withdrawn() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    let abandoned = catalog.commit(TABLE, propose(&catalog, Operation::Append, &[1]).await);
    assert!(abandoned.now_or_never().is_none());
    load(&catalog, None, &[2]).await.unwrap();
    assert_eq!(fixture.values().await, [2]);
    eventually("its file is deleted", async || fixture.data_files().len() == 1).await;
}

#[tokio::test]
async fn a_follower_learns_of_commits_unasked() {
    let fixture = Fixture::new();
    let (writer, follower) = (fixture.open().await, fixture.open().await);
    load(&writer, None, &[1]).await.unwrap();
    follower.table(TABLE, Version::Latest).await.unwrap();
    follower.follow();
    load(&writer, None, &[2]).await.unwrap();
    let table = follower.entry(TABLE).unwrap();
    eventually("version 2 is known", async || table.known(Version::Exactly(2)).is_some()).await;
}

#[tokio::test]
async fn only_plain_names_reach_the_store_and_a_near_miss_is_suggested() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    for name in ["", "..", "../x", "a/b", "a b", "é", "a\0", &"x".repeat(129)] {
        assert!(
            matches!(catalog.begin_load(name, None, None).await, Err(Error::Invalid(_))),
            "{name}"
        );
        assert!(matches!(catalog.table(name, Version::Latest).await, Err(Error::NotFound(_))));
    }
    assert!(catalog.stage("../..").is_err());
    assert_eq!(std::fs::read_dir(fixture.path("")).unwrap().count(), 0);

    let id = catalog.begin_load("Events", None, None).await.unwrap().table_id;
    catalog.commit("Events", append(catalog.stage(&id).unwrap())).await.unwrap();
    catalog.begin_load("evnt", None, None).await.unwrap();
    let missing = catalog.table("evnts", Version::Latest).await.unwrap_err();
    assert_eq!(missing.to_string(), "there is no table named evnts; did you mean events?");
    assert!(catalog.tables(&|_| false).await.unwrap().is_empty());
    let tables = catalog.tables(&|_| true).await.unwrap();
    assert_eq!(tables.iter().map(|table| &table.name).collect::<Vec<_>>(), ["events"]);
}
