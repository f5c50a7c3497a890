//! The rules for changes of columns, files and settings.

use arrow::datatypes::DataType::*;
use rand::{Rng, SeedableRng, rngs::StdRng};
use roaring::RoaringBitmap;

use super::*;
use crate::catalog::{
    file::{Bounds, FileEntry, NumberedFile},
    files::Files,
    widened,
};

fn with(extra: &[(&'static str, DataType)]) -> SchemaRef {
    schema_of(&[&[("n", Int64), ("s", Utf8)], extra].concat())
}

async fn append_as(catalog: &Catalog, schema: SchemaRef, value: i64) -> Result<Landed> {
    let proposal = propose(catalog, Operation::Append, &[value]).await;
    catalog.commit(TABLE, Proposal { schema, ..proposal }).await
}

#[test]
fn a_type_widens_only_if_its_values_keep_their_stored_form() {
    let list = |item| DataType::new_list(item, true);
    for (left, right, wide) in [
        (Int8, Int32, Some(Int32)),
        (UInt8, UInt16, Some(UInt16)),
        (UInt8, Int8, Some(Int16)),
        (UInt32, Int16, Some(Int64)),
        (UInt64, UInt64, Some(UInt64)),
        (UInt64, UInt8, None),
        (UInt64, Int64, None),
        (Float32, Float64, Some(Float64)),
        (Int8, Float64, None),
        (Int32, Date32, None),
        (Boolean, Int8, None),
        (Decimal128(5, 2), Decimal128(18, 2), Some(Decimal128(18, 2))),
        (Decimal128(19, 2), Decimal128(38, 2), Some(Decimal128(38, 2))),
        (Decimal128(18, 2), Decimal128(19, 2), None),
        (Decimal128(5, 2), Decimal128(9, 3), None),
        (list(Int16), list(Int64), Some(list(Int64))),
        (list(Utf8), Utf8, None),
    ] {
        assert_eq!((widened(&left, &right), widened(&right, &left)), (wide.clone(), wide));
    }
}

#[tokio::test]
async fn racing_appends_land_if_one_has_the_first_columns_of_the_other() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    let racers = [&[("x", Int8)][..], &[("x", Int32), ("y", Utf8)], &[("x", UInt32)], &[]];
    for (value, extra) in (1..).zip(racers) {
        append_as(&catalog, with(extra), value).await.unwrap();
    }
    for (extra, named) in [(("y", Utf8), "column x where y"), (("x", Utf8), "column x is now")] {
        let refusal = append_as(&catalog, with(&[extra]), 9).await.unwrap_err();
        assert!(matches!(&refusal, Error::Conflict(text) if text.contains(named)), "{refusal}");
    }
    let latest = fixture.latest().await.unwrap();
    assert_eq!(latest.schema, with(&[("x", Int64), ("y", Utf8)]));
    assert_eq!((latest.version, latest.schema_version), (4, 3));
    for column in [2, 3] {
        let kept = |test| latest.prune(&Predicate::Column { column, test }).len();
        assert_eq!((kept(Test::Null), kept(Test::NotNull)), (4, 0));
    }
}

#[tokio::test]
async fn fixed_columns_change_only_by_an_alter() {
    let catalog = Fixture::in_memory().open().await;
    let mut create = propose(&catalog, Operation::Create, &[]).await;
    create.settings.fixed_columns = Some(true);
    catalog.commit(TABLE, create).await.unwrap();
    for (operation, is_allowed) in
        [(Operation::Append, false), (Operation::Replace, false), (Operation::Alter, true)]
    {
        let proposal = propose(&catalog, operation, &[]).await;
        let wider = Proposal { schema: with(&[("x", Int8)]), ..proposal };
        assert_eq!(catalog.commit(TABLE, wider).await.is_ok(), is_allowed, "{operation}");
    }
}

#[tokio::test]
async fn a_rewrite_that_loses_a_race_keeps_its_files_and_changes_nothing() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    load(&catalog, None, &[1, 2, 4]).await.unwrap();
    let mut compaction = propose(&catalog, Operation::Compact, &[3]).await;
    compaction.remove = Removal::Files([0, 1].into());
    assert_eq!(rewrite(&catalog, Operation::Delete, &[1], &[]).await.unwrap().rows_removed, 2);
    assert!(matches!(catalog.commit(TABLE, &mut compaction).await, Err(Error::Conflict(_))));
    assert_eq!((fixture.values().await, compaction.add.files().count()), (vec![1, 4], 1));

    let loses_rows = rewrite(&catalog, Operation::Compact, &[0, 2], &[4]).await;
    assert!(matches!(loses_rows, Err(Error::Internal(_))));
    assert_eq!(rewrite(&catalog, Operation::Compact, &[], &[]).await.unwrap().version, 2);

    catalog.restore(TABLE, 1, None, &|_| true).await.unwrap();
    catalog.commit(TABLE, &mut compaction).await.unwrap();
    drop(compaction);
    assert_eq!(fixture.values().await, [4, 3]);
}

#[tokio::test]
async fn settings_must_suit_the_columns() {
    let catalog = Fixture::in_memory().open().await;
    let columns = with(&[("At", Date32), ("day", Date32)]);
    let change = async |operation, settings| {
        let proposal = propose(&catalog, operation, &[]).await;
        catalog.commit(TABLE, Proposal { schema: columns.clone(), settings, ..proposal }).await
    };
    let none = v1::TableSettings::default;
    let time = |name: &str| v1::TableSettings { time_column: Some(name.into()), ..none() };
    let sorted =
        |names: [&str; 2]| v1::TableSettings { sort_by: names.map(Into::into).into(), ..none() };
    for (settings, named) in [
        (time("dya"), "no column named dya; did you mean day?"),
        (time("n"), "no date or timestamp"),
        (sorted(["n", "N"]), "names n twice"),
        (v1::TableSettings { retention_seconds: Some(1), ..none() }, "needs a time column"),
        (v1::TableSettings { segment_rows: Some(1 << 21), ..none() }, "at most 1048576"),
        (v1::TableSettings { history_seconds: Some(u64::MAX), ..none() }, "at most 200 years"),
    ] {
        let refusal = change(Operation::Create, settings).await.unwrap_err();
        assert!(matches!(&refusal, Error::Invalid(text) if text.contains(named)), "{refusal}");
    }
    let kept = v1::TableSettings { retention_seconds: Some(9), ..time("at") };
    change(Operation::Create, kept).await.unwrap();
    let settings = async || catalog.table(TABLE, Version::Latest).await.unwrap().settings.clone();
    assert_eq!(settings().await.time_column.unwrap(), "At");
    assert!(change(Operation::Append, time("day")).await.is_err());
    assert!(catalog.commit(TABLE, propose(&catalog, Operation::Replace, &[]).await).await.is_err());
    let cleared = v1::TableSettings { retention_seconds: Some(0), ..time("") };
    change(Operation::Alter, cleared).await.unwrap();
    assert_eq!(settings().await, Default::default());
}

#[test]
fn groups_of_files_follow_any_edits() {
    let file = |number: u32| {
        let file = FileEntry { name: String::new(), rows: number.into(), segments: 1, bytes: 1 };
        let bounds = [Bounds::Words(number.into(), number.into(), false)].into();
        Arc::new(NumberedFile { number, file, bounds })
    };
    for seed in seeds(20) {
        let mut rng = StdRng::seed_from_u64(seed);
        let (mut files, mut model) = (Files::default(), RoaringBitmap::new());
        for _ in 0..30 {
            let (start, share) = (rng.random_range(0..600), rng.random_range(0.0..1.0));
            let run = start..start + rng.random_range(0..300);
            let chosen: RoaringBitmap = run.filter(|_| rng.random_bool(share)).collect();
            if rng.random() {
                files.add(&(&chosen - &model).iter().map(file).collect::<Vec<_>>());
                model |= chosen;
            } else {
                files.remove(&chosen);
                model -= chosen;
            }
            assert!(files.iter().map(|file| file.number).eq(&model), "seed {seed}");
            assert_eq!((&files.numbers, files.rows), (&model, model.iter().map(u128::from).sum()));
            assert_eq!(files.get(start).is_some(), model.contains(start), "seed {seed}");
            let test = Test::Words { low: start.into(), high: i64::MAX };
            let kept =
                files.prune(&Predicate::Column { column: 0, test }, &[tamis_vector::Kind::Words]);
            assert!(kept.iter().eq(model.range(start..)), "seed {seed}");
        }
    }
}
