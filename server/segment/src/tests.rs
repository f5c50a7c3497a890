use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::DataType;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tamis_vector::{Kind, Needle, Predicate, Scalar, Strings, Test, ValueSet, Vector, first_bits};

use crate::{EncodedColumn, FileWriter, Result, Rows, SegmentFile, without_repeats};

const ROWS: usize = 600;
const SEGMENT_ROWS: usize = 37;

fn random_column(rng: &mut StdRng) -> Vector {
    let distinct = *[1, 3, 200, 100_000].choose(rng).unwrap();
    let mut words: Vec<i64> = (0..ROWS).map(|_| rng.random_range(0..distinct)).collect();
    if rng.random_bool(0.3) {
        let common = words[0];
        words.iter_mut().filter(|_| rng.random_bool(0.9)).for_each(|word| *word = common);
    }
    if rng.random_bool(0.3) {
        words.sort_unstable();
    }
    let values = match rng.random_range(0..3) {
        0 => {
            let step = *[1, 1000, i64::MAX / 3].choose(rng).unwrap();
            words.iter().map(|word| word.wrapping_mul(step)).collect::<Vec<_>>().into()
        }
        1 => words.iter().map(|&word| word.wrapping_pow(11) ^ i64::MIN).collect::<Vec<_>>().into(),
        _ => {
            let text = |word: &i64| {
                format!("{word}/pâth{}", char::from(b' ' + (word % 97 % 95) as u8))
                    .repeat(*word as usize % 13)
            };
            Vector::from(words.iter().map(text).collect::<Strings>())
        }
    };
    let null_share = *[0.0, 0.0, 0.3, 1.0].choose(rng).unwrap();
    values.with_nulls(Some((0..ROWS).map(|_| !rng.random_bool(null_share)).collect()))
}

fn file_bytes(column: &Vector) -> Vec<u8> {
    let mut writer = FileWriter::new(1, SEGMENT_ROWS);
    writer.push_block(ROWS, vec![EncodedColumn::new(column, SEGMENT_ROWS, &DataType::Int64)]);
    writer.finish().0
}

fn open(bytes: &[u8]) -> Result<SegmentFile> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    SegmentFile::open(file.path().into())
}

fn random_test(column: &Vector, rng: &mut StdRng) -> Test {
    let rows: Vec<usize> = (0..rng.random_range(1..5)).map(|_| rng.random_range(0..ROWS)).collect();
    let (set, range) = if column.kind() == Kind::Words {
        let near = |&row: &usize| column.words()[row].wrapping_add(rng.random_range(-1..=1));
        let words: Vec<i64> = rows.iter().map(near).collect();
        let range = Test::Words { low: words[0], high: words[words.len() - 1] };
        (ValueSet::of_words(words), range)
    } else {
        let texts: Vec<&[u8]> = rows.iter().map(|&row| column.text(row)).collect();
        let range = Test::Texts { low: texts[0].into(), high: texts.get(1).map(|t| t.to_vec()) };
        (ValueSet::of_texts(texts), range)
    };
    let text = column.text(rows[0]);
    if !text.is_empty() && rng.random_bool(0.4) {
        let piece = &text[rng.random_range(0..text.len())..];
        let piece = &piece[..rng.random_range(1..=piece.len().min(Needle::MAX_BYTES))];
        let needle = Needle::new(piece, false);
        let texts = || (0..ROWS).map(|row| column.text(row));
        assert!(
            texts().all(|text| needle.is_in(text) == text.windows(piece.len()).any(|w| w == piece))
        );
        return Test::Contains { needle: Arc::new(needle), truth: rng.random_bool(0.5) };
    }
    let tests = [Test::Null, Test::NotNull, range, Test::In(set.clone()), Test::NotIn(set)];
    tests.choose(rng).unwrap().clone()
}

fn passes(test: &Test, value: Option<Scalar<'_>>) -> bool {
    let Some(value) = value else { return matches!(test, Test::Null) };
    match test {
        Test::Null => false,
        Test::NotNull => true,
        Test::Words { low, high } => (Scalar::Word(*low)..=Scalar::Word(*high)).contains(&value),
        Test::Texts { low, high } => {
            value >= Scalar::Text(low) && high.as_ref().is_none_or(|h| value < Scalar::Text(h))
        }
        Test::Contains { needle, truth } => {
            matches!(value, Scalar::Text(text) if needle.is_in(text) == *truth)
        }
        Test::In(set) | Test::HasAny(set) => set.iter().any(|member| member == value),
        Test::NotIn(set) => set.iter().all(|member| member != value),
    }
}

#[test]
fn reads_filters_and_statistics_agree_with_the_plain_column() {
    for seed in 0..400 {
        let mut rng = StdRng::seed_from_u64(seed);
        let column = random_column(&mut rng);
        let bytes = file_bytes(&column);
        let file = open(&bytes).unwrap();
        let (mapped, stored) = (
            file.footer.with_bytes(bytes.clone().into()),
            file.footer.with_bytes(bytes.into()).block(0, 1),
        );
        let chunk = stored.chunk(0, column.kind()).unwrap();
        let share = *[0.01, 0.5].choose(&mut rng).unwrap();
        let sparse = Rows::Range(0..ROWS).filter(|_| rng.random_bool(share));

        for rows in [Rows::Range(0..ROWS), Rows::Range(13..400), sparse] {
            let (read, list) = (chunk.read(&rows), rows.clone().into_list());
            let expected = column.take(&list);
            assert!((0..rows.len()).all(|at| read.get(at) == expected.get(at)), "seed {seed}");
            if let Some((entries, positions)) = chunk.read_distinct(&rows) {
                let read = entries.take(&positions);
                assert!((0..rows.len()).all(|at| read.get(at) == expected.get(at)), "seed {seed}");
            }
            let values = |rows: Rows| -> BTreeSet<_> {
                rows.into_list().into_iter().map(|row| column.get(row as usize)).collect()
            };
            let once = without_repeats(std::slice::from_ref(&chunk), rows.clone());
            assert_eq!(values(once), values(rows.clone()), "seed {seed}");
            let (mut stored, mut plain) = (vec![0; rows.len()], vec![0; rows.len()]);
            chunk.add_weighted(&rows, 3, &mut stored);
            expected.add_weighted(0..rows.len(), 3, &mut plain);
            assert_eq!(stored, plain, "seed {seed}");

            for _ in 0..10 {
                let test = random_test(&column, &mut rng);
                let plain = rows.filter(|row| passes(&test, column.get(row))).into_list();
                assert_eq!(chunk.filter(&test, &rows).into_list(), plain, "seed {seed}: {test:?}");

                let segments = file.footer.segments_of(0);
                let verdict = Predicate::Column { column: 0, test: test.clone() }.judge(
                    &segments,
                    first_bits(segments.len()),
                    &|_| &file.footer.columns[0].segment_zones,
                    &mut |_, test, mask| {
                        mapped
                            .probe_segments(0, &mapped.probe_file(0, test).unwrap(), 0, mask)
                            .unwrap()
                    },
                );
                for row in 0..ROWS {
                    let (bit, passed) = (1 << (row / SEGMENT_ROWS), passes(&test, column.get(row)));
                    assert!(!passed || verdict.some & bit != 0, "seed {seed}: {test:?}");
                    assert!(passed || verdict.all & bit == 0, "seed {seed}: {test:?}");
                }
            }
        }
    }
}

#[test]
fn a_flipped_or_cut_file_is_refused_or_read_rightly() {
    let mut rng = StdRng::seed_from_u64(7);
    let column = Vector::from((0..ROWS as i64).map(|row| row * row).collect::<Vec<_>>());
    let whole = file_bytes(&column);
    for _ in 0..300 {
        let (mut bytes, at) = (whole.clone(), rng.random_range(0..whole.len()));
        assert!(open(&bytes[..at]).is_err());
        bytes[at] ^= 1 << rng.random_range(0..8);
        let Ok(file) = open(&bytes) else { continue };
        if let Ok(chunk) = file.footer.with_bytes(bytes.into()).block(0, 1).chunk(0, Kind::Words) {
            assert_eq!(chunk.read(&Rows::Range(0..ROWS)).words(), column.words());
        }
    }
}
