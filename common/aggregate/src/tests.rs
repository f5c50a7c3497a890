use std::{collections::BTreeMap, io, ops::Range, sync::Arc};

use arrow::{
    array::AsArray,
    datatypes::{DataType::Int64, Int64Type},
};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::StdRng};
use tamis_vector::{Vector, hash::KeyHasher};

use crate::{
    Accumulator, Aggregate, Aggregation, Budget, Direction, Function, MemoryPool, SHARDS, Spill,
    Tuning,
    bound::{Leaders, Measure, Ranking, Repeats, ShardedScores, Sketch},
};

#[derive(Default)]
struct SpillToMemory(Mutex<Vec<u8>>);

impl Spill for SpillToMemory {
    fn write(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let mut all = self.0.lock();
        all.extend_from_slice(bytes);
        Ok((all.len() - bytes.len()) as u64..all.len() as u64)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.0.lock()[range.start as usize..range.end as usize].to_vec())
    }

    fn bytes_written(&self) -> u64 {
        self.0.lock().len() as u64
    }
}

fn budget(limit_bytes: usize) -> Arc<Budget> {
    Budget::new(MemoryPool::new(limit_bytes), Box::<SpillToMemory>::default())
}

fn random_words(rng: &mut StdRng, rows: usize, values: Range<i64>) -> Vec<i64> {
    (0..rows).map(|_| rng.random_range(values.clone())).collect()
}

#[test]
fn sharded_and_spilled_groups_match_a_plain_map() {
    let aggregate =
        |function, distinct| Aggregate { function, input: Some(0), distinct, output_type: Int64 };
    let aggregates = vec![aggregate(Function::Sum, false), aggregate(Function::Count, true)];
    let aggregation = Arc::new(Aggregation::new(vec![Int64], vec![Int64], aggregates).unwrap());
    for (key_count, hash_bits, spills) in [(5, 0, false), (300, 3, true), (20_000, 0, true)] {
        let mut rng = StdRng::seed_from_u64(key_count as u64);
        let budget = budget(if spills { 400 << 10 } else { 1 << 30 });
        let tuning = Tuning {
            hasher: KeyHasher { bits: hash_bits },
            table_groups: 100,
            table_bytes: 1 << 20,
        };
        let accumulator = Accumulator::new(aggregation.clone(), tuning, &budget);
        let (mut partial, mut plain) = (accumulator.partial(), BTreeMap::<i64, Vec<i64>>::new());
        for _ in 0..60 {
            let (keys, values) =
                (random_words(&mut rng, 500, 0..key_count), random_words(&mut rng, 500, -4..4));
            keys.iter()
                .zip(&values)
                .for_each(|(key, value)| plain.entry(*key).or_default().push(*value));
            accumulator.add_rows(&mut partial, 500, vec![keys.into()], &[values.into()]).unwrap();
        }
        accumulator.flush(&mut partial).unwrap();
        (0..SHARDS).for_each(|shard| accumulator.fold_side(&mut partial, 0, shard).unwrap());
        accumulator.flush(&mut partial).unwrap();

        for shard in 0..SHARDS {
            let groups = accumulator.finish_shard(&mut partial, shard).unwrap();
            let columns = [0, 1, 2].map(|column| aggregation.column(&groups, column).unwrap());
            for row in 0..groups.rows {
                let [key, sum, distinct] =
                    columns.each_ref().map(|c| c.as_primitive::<Int64Type>().value(row));
                let mut values = plain.remove(&key).unwrap();
                assert_eq!(sum, values.iter().sum::<i64>());
                values.sort_unstable();
                values.dedup();
                assert_eq!(distinct, values.len() as i64);
            }
        }
        assert!(plain.is_empty());
        assert_eq!(budget.spill.bytes_written() > 0, spills, "{key_count} keys");
    }
}

#[test]
fn no_group_outscores_its_bucket() {
    let mut rng = StdRng::seed_from_u64(3);
    let keys: Vec<i64> = (0..30_000)
        .map(|_| 10_000 / rng.random_range(1..10_000) * rng.random_range(1..99))
        .collect();
    let hashes = KeyHasher::default().hash(&[Vector::from(keys)], 30_000);
    let mut counts = BTreeMap::<u64, i64>::new();
    hashes.iter().for_each(|&hash| *counts.entry(hash).or_default() += 1);
    let direction = Direction { descending: true, nulls_first: true };
    let ranking =
        Ranking { measure: Measure::Count, direction, value_type: Int64, has_tiebreak: false };
    let budget = budget(1 << 30);

    let sketched = hashes.chunks(10_000).map(|part| {
        let mut sketch = Sketch::new(ranking.clone(), 8, &budget).unwrap();
        sketch.add(part, None, 0);
        sketch.leaders(20)
    });
    let sketched = Leaders::combine(&sketched.collect::<Vec<_>>(), |a, b| ranking.combine(a, b));
    let repeats = Repeats::new(20, &budget);
    let mut writer = repeats.writer().unwrap();
    repeats.add(&mut writer, &hashes).unwrap();
    repeats.flush(writer).unwrap();
    (0..SHARDS).for_each(|shard| repeats.score(shard).unwrap());

    for (leaders, bits) in [(sketched, 8), (repeats.tally().leaders(), Repeats::BITS)] {
        assert!(leaders.entries.len() >= 20);
        for (hash, count) in &counts {
            let listed = leaders.entries.iter().find(|entry| entry.0 == hash >> (64 - bits));
            assert!(*count <= listed.map_or(leaders.rest, |entry| entry.1));
        }
    }
}
