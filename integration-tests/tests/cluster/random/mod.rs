//! Random tables and queries, compared with DataFusion across layouts, clusters and switches.

mod column;
mod predicate;
mod query;

use arrow::array::RecordBatch;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tamis_proto::v1::{Diagnostics, QueryStats};

use self::column::Column;
use crate::harness::{Cluster, LARGE, Layout, Oracle, PLAIN, Ranked, Shape, seeds, sized};

const QUERIES_PER_SEED: usize = 40;
const PREDICATES_PER_SEED: usize = 40;

/// A table `t`, loaded twice in different ways.
struct Trial {
    seed: u64,
    rng: StdRng,
    columns: Vec<Column>,
    oracle: Oracle,
    clusters: Vec<(Cluster, String)>,
}

impl Trial {
    async fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        // Past 1,024 rows, a segment has more than one packed block.
        let longest = sized(2500, 70_000) as usize;
        let rows = [300, 40, longest, 700][seed as usize % 4] + rng.random_range(0..40);
        let columns = column::random_columns(&mut rng, rows);
        let arrays = columns.iter().map(|column| (column.name, column.array(), true));
        let batch = RecordBatch::try_from_iter_with_nullable(arrays).unwrap();

        let mut clusters = Vec::new();
        for servers in [1, rng.random_range(2..=3)] {
            let shape = Shape { threads: rng.random_range(1..=4), ..Shape::servers(servers) };
            let segment_rows = rows.div_ceil(*[1, 2, 7, 20, 60].choose(&mut rng).unwrap()) as u32;
            let file_rows = segment_rows * [0, 1, 3, 10].choose(&mut rng).unwrap();
            let layout = Layout::new(segment_rows, file_rows);
            let split = rng.random_range(0..=rows);
            let cluster = Cluster::with_shape(shape);
            cluster.load("t", layout, &batch.slice(0, split)).await;
            cluster.load("t", layout, &batch.slice(split, rows - split)).await;
            clusters.push((cluster, format!("{shape:?}, {layout:?}, second load at row {split}")));
        }
        Self { seed, rng, oracle: Oracle::new("t", &batch), columns, clusters }
    }

    /// Checks a query on both clusters, and returns the stats of each setting on each.
    async fn check(
        &self,
        query: &Ranked,
        settings: &[Diagnostics],
    ) -> Result<Vec<QueryStats>, String> {
        let (expected, sql) = (self.oracle.expect(query).await, query.sql());
        let mut stats = Vec::new();
        for (cluster, setup) in &self.clusters {
            for &diagnostics in settings {
                let describe = |fault| {
                    format!("seed {}: {sql}\n  {fault}\n  {setup}\n  {diagnostics:?}", self.seed)
                };
                let outcome = cluster.run_with(&sql, diagnostics).await;
                let answer = outcome.map_err(|status| describe(status.to_string()))?;
                expected.check(&answer).map_err(describe)?;
                stats.push(answer.stats);
            }
        }
        Ok(stats)
    }
}

fn random_switches(rng: &mut StdRng) -> Diagnostics {
    Diagnostics {
        no_pruning: rng.random_bool(0.3),
        no_bounds: rng.random_bool(0.3),
        serial_pruning: rng.random_bool(0.3),
        flat_filters: rng.random_bool(0.2),
        serial_merge: rng.random_bool(0.3),
        hash_bits: *[0, 0, 1, 4, 12].choose(rng).unwrap(),
        assume_large: rng.random_bool(0.7),
    }
}

#[tokio::test]
async fn queries_match_datafusion() {
    let mut failures = Vec::new();
    for seed in seeds(6) {
        let mut trial = Trial::new(seed).await;
        for number in 0..QUERIES_PER_SEED {
            let make = if number % 4 == 3 { query::random_best_rows } else { query::random_query };
            let query = make(&mut trial.rng, &trial.columns);
            let settings = [PLAIN, random_switches(&mut trial.rng)];
            failures.extend(trial.check(&query, &settings).await.err());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[tokio::test]
async fn parallel_and_serial_pruning_keep_the_same_segments_and_every_matching_row() {
    let counts = |stats: &QueryStats| {
        (stats.segments_pruned_by_min_max, stats.segments_pruned_by_bloom, stats.segments_scanned)
    };
    let settings = [LARGE, Diagnostics { serial_pruning: true, ..LARGE }];
    let (mut failures, mut pruned) = (Vec::new(), 0);
    for seed in seeds(4) {
        let mut trial = Trial::new(seed).await;
        for _ in 0..PREDICATES_PER_SEED {
            let query = query::random_filter(&mut trial.rng, &trial.columns);
            let stats = trial.check(&query, &settings).await;
            let stats = stats.map_err(|failure| failures.push(failure)).unwrap_or_default();
            for [parallel, serial] in stats.as_chunks().0 {
                pruned += serial.segments_total - serial.segments_scanned;
                if counts(parallel) != counts(serial) {
                    let sql = query.sql();
                    failures.push(format!("seed {seed}: {sql}\n  {parallel:?}\n  {serial:?}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(pruned > 0, "nothing was pruned, so nothing was compared");
}
