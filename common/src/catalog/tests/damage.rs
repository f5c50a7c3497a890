//! Damaged logs. `TAMIS_FUZZ_SECONDS` lengthens the random tests and `TAMIS_FUZZ_SEED` moves them.

use std::{fs, time::Instant};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tamis_vector::hash;

use super::*;
use crate::{
    Error,
    catalog::{
        ledger::Ledger,
        record::Record,
        store::{checkpoint_file, commit_file},
    },
};

fn seeds(at_least: usize) -> impl Iterator<Item = u64> {
    let setting = |name| std::env::var(name).map_or(0, |value| value.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(setting("TAMIS_FUZZ_SECONDS"));
    let seeds = (setting("TAMIS_FUZZ_SEED")..).enumerate();
    seeds
        .take_while(move |(done, _)| *done < at_least || Instant::now() < end)
        .map(|(_, seed)| seed)
}

fn spoil(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), rng.random_range(0..bytes.len()));
    match rng.random_range(0..5) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << rng.random_range(0..8),
        2 => drop(bytes.drain(at..bytes.len().min(at + rng.random_range(1..40)))),
        3 => bytes.insert(at, *b"0123456789-,[]{}\"\n".choose(rng).unwrap()),
        // Cuts a checkpoint between two commits.
        _ => bytes.truncate(bytes[..at].iter().rposition(|&b| b == b'\n').map_or(0, |end| end + 1)),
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
    let checkpoint = fixture.path(checkpoint_file(TABLE, 0, 32));
    eventually("the checkpoint is written", || checkpoint.exists()).await;
    fixture
}

#[tokio::test]
async fn fuzz_a_damaged_commit_is_named_unless_a_copy_is_sound() {
    let fixture = long_log().await;
    let sound = format!("{:?}", fixture.latest().await.unwrap());
    for seed in seeds(100) {
        let mut rng = StdRng::seed_from_u64(seed);
        let number = rng.random_range(0..36);
        let (commit, checkpoint) = (commit_file(TABLE, number), checkpoint_file(TABLE, 0, 32));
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
#[tokio::test]
async fn fuzz_a_malformed_commit_with_a_right_checksum_is_refused_or_usable() {
    let fixture = long_log().await;
    let read = |number| fs::read(fixture.path(commit_file(TABLE, number))).unwrap();
    let lines: Vec<Vec<u8>> = (0..4).map(read).collect();
    let mut refused = 0;
    for seed in seeds(3000) {
        let (mut rng, mut lines) = (StdRng::seed_from_u64(seed), lines.clone());
        let line = &mut lines[rng.random_range(0..4)];
        let covered = spoil(&line[line.iter().position(|&b| b == b',').unwrap() + 1..], &mut rng);
        *line = format!("{{\"checksum\":\"{:016x}\",", hash::digest(&covered)).into_bytes();
        line.extend(covered);
        let Ok(records) =
            lines.iter().map(|line| Record::decode(line)).collect::<Result<Vec<_>, _>>()
        else {
            continue;
        };
        let mut ledger = Ledger::default();
        if ledger.apply(TABLE, &records).is_err() {
            assert!(ledger.latest.is_none() && ledger.head.next == 0, "seed {seed}");
            refused += 1;
            continue;
        }
        let latest = ledger.latest.unwrap();
        let kept = files_between(&latest, i64::MIN, i64::MAX);
        let rows: u64 = kept.iter().map(|&number| latest.file(number).rows).sum();
        assert!(rows <= latest.rows() && latest.version == 3, "seed {seed}");
    }
    assert!(refused > 0);
}

#[tokio::test]
async fn a_missing_commit_is_not_taken_for_the_end_of_the_log() {
    let fixture = long_log().await;
    let (files, lost) = (fixture.data_files(), commit_file(TABLE, 33));
    fs::remove_file(fixture.path(&lost)).unwrap();
    let catalog = fixture.open().await;
    let errors = [
        catalog.table(TABLE, Version::Latest).await.unwrap_err(),
        load(&catalog, None, &[0]).await.unwrap_err(),
        catalog.collect_orphans(Duration::ZERO).await.unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(&error, Error::DataLoss(text) if text.contains(lost.as_ref())), "{error}");
    }
    assert_eq!(fixture.data_files(), files);
}
