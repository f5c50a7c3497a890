//! Files damaged at random must be refused, or give just what the sound file gives.
//! `TAMIS_FUZZ_SECONDS` lengthens the test and `TAMIS_FUZZ_SEED` moves it.

#![cfg(test)]

use std::{
    path::Path,
    time::{Duration, Instant},
};

use arrow::datatypes::DataType;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tamis_segment::{EncodedColumn, FileWriter, Result, Rows, SegmentFile};
use tamis_vector::{Kind, Strings, Test, ValueSet, Vector, block_rows, first_bits};

const COLUMNS: usize = 3;
const QUICK_SEEDS: u64 = 12;
const DAMAGES_PER_FILE: usize = 40;

fn random_column(column: usize, rows: usize, rng: &mut StdRng) -> Vector {
    let distinct = *[1, 5, 1_000_000].choose(rng).unwrap();
    let words = (0..rows).map(|_| rng.random_range(0..distinct));
    let values: Vector = match column {
        0 => words.map(|word| 3 * word).collect::<Vec<i64>>().into(),
        1 => words.map(|word| word.wrapping_pow(21)).collect::<Vec<_>>().into(),
        _ => words.map(|word| format!("/page/{word}").repeat(6)).collect::<Strings>().into(),
    };
    let null_share = *[0.0, 0.0, 0.2, 1.0].choose(rng).unwrap();
    values.with_nulls(Some((0..rows).map(|_| !rng.random_bool(null_share)).collect()))
}

fn random_file(rng: &mut StdRng) -> Vec<u8> {
    let segment_rows = *[1, 7, 100].choose(rng).unwrap();
    let mut writer = FileWriter::new(COLUMNS, segment_rows);
    for _ in 0..rng.random_range(1..=3) {
        let rows = rng.random_range(1..=block_rows(segment_rows).min(300));
        let encode = |column| {
            EncodedColumn::new(&random_column(column, rows, rng), segment_rows, &DataType::Int64)
        };
        writer.push_block(rows, (0..COLUMNS).map(encode).collect());
    }
    writer.finish().0
}

fn spoil(sound: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    // The trailer is tiny, and the only part that is read before a checksum.
    let from = *[0, 0, bytes.len() - 24].choose(rng).unwrap();
    let start = rng.random_range(from..bytes.len());
    let run = start..bytes.len().min(start + rng.random_range(1..200));
    match rng.random_range(0..6) {
        0 => bytes.truncate(start),
        1 => bytes[run].fill(0),
        2 => rng.fill(&mut bytes[run]),
        3 => drop(bytes.drain(run)),
        4 => bytes.insert(start, rng.random()),
        _ => bytes[start] ^= 1 << rng.random_range(0..8),
    }
    bytes
}

/// All that a query can learn from a file: each part's answer, or `None` where it is refused.
fn read_everything(path: &Path) -> Result<Vec<Option<String>>> {
    let file = SegmentFile::open(path.into())?;
    let (footer, mut answers) = (&file.footer, Vec::new());
    let bytes = file.resident().cloned().map_or_else(|| file.map(), Ok)?;
    let mapped = file.footer.with_bytes(bytes.clone());
    for (column, index) in footer.columns.iter().enumerate() {
        let zones: Vec<_> = index.block_zones.iter().chain(index.segment_zones.iter()).collect();
        answers.push(Some(format!("{zones:?}")));
        let set = match index.block_zones.kind() {
            Kind::Words => ValueSet::of_words((0..20).collect()),
            Kind::Texts => {
                ValueSet::of_texts((0..9).map(|n| format!("/page/{n}").repeat(6)).collect())
            }
        };
        for block in 0..footer.block_count() {
            let segments = footer.segments_of(block).len();
            let rows = Rows::Range(footer.rows_of(block, 0..segments));
            let stored = file.footer.with_bytes(bytes.clone()).block(block, COLUMNS);
            answers.push(stored.chunk(column, index.block_zones.kind()).ok().map(|chunk| {
                let (values, mut hashes) = (chunk.read(&rows), vec![0; rows.len()]);
                chunk.add_weighted(&rows, 3, &mut hashes);
                format!(
                    "{:?}",
                    (0..rows.len()).map(|row| values.get(row)).zip(hashes).collect::<Vec<_>>()
                )
            }));
            let probe =
                |held: Vec<u64>| mapped.probe_segments(column, &held, block, first_bits(segments));
            let probed = mapped.probe_file(column, &Test::In(set.clone())).and_then(probe);
            answers.push(probed.ok().map(|mask| mask.to_string()));
        }
    }
    Ok(answers)
}

#[test]
fn fuzz_a_damaged_segment_file_never_gives_a_wrong_answer() {
    let setting = |name| std::env::var(name).map_or(0, |value| value.parse::<u64>().unwrap());
    let first = setting("TAMIS_FUZZ_SEED");
    let end = Instant::now() + Duration::from_secs(setting("TAMIS_FUZZ_SECONDS"));
    let directory = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        let path = directory.path().join("file.seg");
        std::fs::write(&path, bytes).unwrap();
        read_everything(&path)
    };
    let (mut refused_whole, mut refused_in_part) = (0, 0);
    for seed in (first..).take_while(|seed| seed - first < QUICK_SEEDS || Instant::now() < end) {
        let mut rng = StdRng::seed_from_u64(seed);
        let bytes = random_file(&mut rng);
        let sound = read(&bytes).unwrap();
        assert!(sound.iter().all(Option::is_some), "seed {seed}");
        for _ in 0..DAMAGES_PER_FILE {
            let Ok(answers) = read(&spoil(&bytes, &mut rng)) else {
                refused_whole += 1;
                continue;
            };
            assert_eq!(answers.len(), sound.len(), "seed {seed}");
            let is_right =
                answers.iter().zip(&sound).all(|(got, sound)| got.is_none() || got == sound);
            assert!(is_right, "seed {seed}");
            refused_in_part += usize::from(answers != sound);
        }
    }
    println!("{refused_whole} files were refused whole and {refused_in_part} in part");
    assert!(refused_whole > 0 && refused_in_part > 0);
}
