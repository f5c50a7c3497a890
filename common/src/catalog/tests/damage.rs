//! Damaged logs.

use std::fs;

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tamis_vector::hash;

use super::*;
use crate::catalog::{
    checkpoint::Checkpoint,
    ledger::Ledger,
    paths::{self, Mark},
    record::Record,
    seal::{OPENING_BYTES, opening, unseal},
};

const CHECKPOINT: Mark = Mark { next: 32, version: 31 };

fn spoil(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), rng.random_range(0..bytes.len()));
    match rng.random_range(0..4) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << rng.random_range(0..8),
        2 => drop(bytes.drain(at..bytes.len().min(at + rng.random_range(1..40)))),
        _ => bytes.insert(at, *b"0123456789-,[]{}\"\n".choose(rng).unwrap()),
    }
    bytes
}

/// A log of 36 commits, the first 32 of them also in a checkpoint.
async fn long_log() -> Fixture {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    for value in 1..=35 {
        load(&catalog, Some(&value.to_string()), &[value]).await.unwrap();
    }
    let checkpoint = fixture.path(paths::checkpoint(TABLE, CHECKPOINT));
    eventually("the checkpoint is written", async || checkpoint.exists()).await;
    fixture
}

#[tokio::test]
async fn fuzz_a_damaged_commit_is_named_unless_a_copy_is_sound() {
    let fixture = long_log().await;
    let sound = format!("{:?}", fixture.latest().await.unwrap());
    for seed in seeds(100) {
        let mut rng = StdRng::seed_from_u64(seed);
        let number = rng.random_range(0..36);
        let (commit, checkpoint) =
            (paths::commit(TABLE, number), paths::checkpoint(TABLE, CHECKPOINT));
        let targets: &[_] = &[&commit, &checkpoint];
        let targets = *[&targets[..1], &targets[1..], targets].choose(&mut rng).unwrap();
        let originals: Vec<_> =
            targets.iter().map(|at| fs::read(fixture.path(at)).unwrap()).collect();
        for (target, bytes) in targets.iter().zip(&originals) {
            fs::write(fixture.path(target), spoil(bytes, &mut rng)).unwrap();
        }
        let is_lost = targets.contains(&&commit) && (number >= 32 || targets.len() == 2);
        match fixture.latest().await {
            Ok(found) => assert!(!is_lost && format!("{found:?}") == sound, "seed {seed}"),
            Err(Error::DataLoss(text)) => {
                assert!(is_lost && text.contains(commit.as_ref()), "seed {seed}: {text}");
            }
            Err(other) => panic!("seed {seed}: {other}"),
        }
        for (target, bytes) in targets.iter().zip(&originals) {
            fs::write(fixture.path(target), bytes).unwrap();
        }
    }
}

/// Checksums stop nearly all damage, so this gives it a matching one to reach what lies behind.
fn spoil_unnoticed(line: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let covered = spoil(&line[OPENING_BYTES..], rng);
    [opening(hash::digest(&covered)).into_bytes(), covered].concat()
}

fn assert_usable(snapshot: &Snapshot, seed: u64) {
    let kept = files_between(snapshot, i64::MIN, i64::MAX);
    let rows: u64 = kept.iter().map(|&number| snapshot.file(number).rows).sum();
    assert!(rows <= snapshot.rows(), "seed {seed}");
}

#[tokio::test]
async fn fuzz_a_malformed_commit_with_a_right_checksum_is_refused_or_usable() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    load(&catalog, Some("first"), &[1, 2]).await.unwrap();
    rewrite(&catalog, Operation::Compact, &[0, 1], &[3]).await.unwrap();
    catalog.restore(TABLE, 1, None, &|_| true).await.unwrap();
    let read = |number| fs::read(fixture.path(paths::commit(TABLE, number))).unwrap();
    let lines: Vec<Vec<u8>> = (0..4).map(read).collect();
    let mut refused = 0;
    for seed in seeds(3000) {
        let (mut rng, mut lines) = (StdRng::seed_from_u64(seed), lines.clone());
        let line = &mut lines[rng.random_range(0..4)];
        *line = spoil_unnoticed(line, &mut rng);
        let mut ledger = Ledger::new(TABLE);
        for (record, checksum) in lines.iter().map_while(|line| unseal::<Record>(line).ok()) {
            let Ok(versions) = ledger.versions(&record) else {
                refused += 1;
                break;
            };
            ledger.advance(&record, checksum, &versions);
            assert_usable(&ledger.latest, seed);
        }
    }
    assert!(refused > 0);
}

#[tokio::test]
async fn fuzz_a_malformed_checkpoint_with_a_right_checksum_is_refused_or_usable() {
    let fixture = long_log().await;
    let line = fs::read(fixture.path(paths::checkpoint(TABLE, CHECKPOINT))).unwrap();
    let mut refused = 0;
    for seed in seeds(500) {
        let spoilt =
            unseal::<Checkpoint>(&spoil_unnoticed(&line, &mut StdRng::seed_from_u64(seed)));
        match spoilt.and_then(|(checkpoint, _)| checkpoint.into_ledger(TABLE)) {
            Ok(ledger) => assert_usable(&ledger.latest, seed),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
}

#[tokio::test]
async fn a_missing_commit_is_not_taken_for_the_end_of_the_log() {
    let fixture = long_log().await;
    let (files, lost) = (fixture.data_files(), paths::commit(TABLE, 33));
    fs::remove_file(fixture.path(&lost)).unwrap();
    let catalog = fixture.open().await;
    let errors = [
        catalog.table(TABLE, Version::Latest).await.unwrap_err(),
        load(&catalog, None, &[0]).await.unwrap_err(),
        catalog.collect_as_of(in_days(2)).await.unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(&error, Error::DataLoss(text) if text.contains(lost.as_ref())), "{error}");
    }
    assert_eq!(fixture.data_files(), files);
}

#[tokio::test]
async fn a_new_process_notices_that_the_last_commits_are_lost() {
    let fixture = Fixture::new();
    let catalog = fixture.open().await;
    for value in 1..=3 {
        load(&catalog, None, &[value]).await.unwrap();
    }
    catalog.follow();
    let note = fixture.path(paths::last(TABLE));
    eventually("the last commit is noted", async || note.exists()).await;
    for number in [3, 2] {
        let lost = paths::commit(TABLE, number);
        fs::remove_file(fixture.path(&lost)).unwrap();
        let error = fixture.latest().await.unwrap_err();
        assert!(matches!(&error, Error::DataLoss(text) if text.contains(lost.as_ref())), "{error}");
    }
    fs::remove_file(note).unwrap();
    assert_eq!(fixture.values().await, [1]);
}

#[tokio::test]
async fn a_trimmed_log_without_a_sound_checkpoint_is_not_taken_for_an_empty_one() {
    let fixture = long_log().await;
    fixture.open().await.collect_as_of(in_days(8)).await.unwrap();
    fs::write(fixture.path(paths::checkpoint(TABLE, CHECKPOINT)), "lost").unwrap();
    assert!(matches!(fixture.latest().await, Err(Error::DataLoss(_))));
    assert!(matches!(load(&*fixture.open().await, None, &[0]).await, Err(Error::DataLoss(_))));
}
