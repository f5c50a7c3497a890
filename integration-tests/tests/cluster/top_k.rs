//! Top-K with bounds must agree with the full path and with DataFusion, whatever the keys' shape.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use tamis_proto::v1::Diagnostics;

use crate::harness::{
    Cluster, LARGE, LARGE_UNBOUNDED, Layout, Oracle, PLAIN, Ranked, UNBOUNDED, seeds,
};

const SMALL_ROWS: i64 = 900;
/// Fills several times the 1,024 buckets that a server lists, so that the rest must be bounded.
const MEDIUM_ROWS: i64 = 12_000;
/// Gives well over the 32,768 groups at which the engine starts to shard and bound.
const LARGE_ROWS: i64 = 200_000;

const KEYS: [&str; 5] = ["k", "name", "k, side", "name, side", "k, k - 1"];
const MEASURES: [&str; 14] = [
    "COUNT(*)",
    "COUNT(signed)",
    "COUNT(*) FILTER (WHERE side = 1)",
    "COUNT(DISTINCT visitor)",
    "SUM(positive)",
    "SUM(signed)",
    "SUM(-positive)",
    "SUM(quarter)",
    "SUM(odd)",
    "MIN(signed)",
    "MAX(signed)",
    "MIN(odd)",
    "MAX(odd)",
    "AVG(signed)",
];
const DIRECTIONS: [&str; 4] = ["DESC", "DESC NULLS LAST", "ASC", "ASC NULLS FIRST"];

#[derive(Clone, Copy, Debug)]
enum Keys {
    Uniform,
    Skewed,
    Unique,
    /// Every key has three rows, and every row the same values.
    Tied,
}

fn table(rng: &mut StdRng, shape: Keys, rows: i64) -> RecordBatch {
    let mut keys: Vec<_> = (0..rows)
        .map(|row| match shape {
            Keys::Uniform => rng.random_range(0..rows / 3),
            Keys::Skewed => (rng.random::<f64>().powi(5) * rows as f64) as i64,
            Keys::Unique => row,
            Keys::Tied => row / 3,
        })
        // Spread out and signed, so that no small array can index them. One key is NULL.
        .map(|key| (key != 5).then_some((key - 20) * 1_000_003))
        .collect();
    keys.shuffle(rng);
    let mut draw = |low: i64, high: i64, null_share: f64| -> Vec<_> {
        let value = |_| match shape {
            Keys::Tied => Some(1),
            _ => Some(rng.random_range(low..=high)).filter(|_| !rng.random_bool(null_share)),
        };
        (0..rows).map(value).collect()
    };
    let integers = |values: Vec<Option<i64>>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let floats = |values: Vec<Option<i64>>, spell: fn(i64) -> f64| {
        Arc::new(values.iter().map(|value| value.map(spell)).collect::<Float64Array>()) as ArrayRef
    };
    let names: StringArray = keys.iter().map(|key| key.map(|key| format!("name {key}"))).collect();
    RecordBatch::try_from_iter([
        ("k", integers(keys)),
        ("name", Arc::new(names)),
        ("side", integers(draw(0, 1, 0.0))),
        ("visitor", integers(draw(0, 30, 0.05))),
        ("positive", integers(draw(0, 1000, 0.0))),
        ("signed", integers(draw(-1000, 1000, 0.02))),
        ("quarter", floats(draw(-400, 400, 0.02), |n| n as f64 / 4.0)),
        ("odd", floats(draw(-100, 100, 0.02), |n| if n == 0 { f64::NAN } else { n as f64 })),
    ])
    .unwrap()
}

fn top(keys: &str, measure: &str, direction: &'static str) -> Ranked {
    let body = format!("SELECT {measure} AS m, {keys} FROM t GROUP BY {keys}");
    Ranked { body, order: vec![(0, direction)], limit: Some(10), offset: 0 }
}

/// A query with a measure, a second measure and keys as its columns, and random trimmings.
fn dressed(rng: &mut StdRng, measure: &str, order: &[(usize, &'static str)]) -> Ranked {
    let keys = KEYS.choose(rng).unwrap();
    let others = ["COUNT(side)", "SUM(side)", "MEDIAN(positive)", "COUNT(DISTINCT side)"];
    let other = others.choose(rng).unwrap();
    let filter = ["", "", "", " WHERE positive > 300"].choose(rng).unwrap();
    let conditions = ["COUNT(*) < 3", "COUNT(*) > 1", "SUM(signed) < 0", "MIN(visitor) = 7"];
    let having = conditions.choose(rng).filter(|_| rng.random_bool(0.3));
    let having = having.map(|condition| format!(" HAVING {condition}")).unwrap_or_default();
    let mut order = order.to_vec();
    if order.first().is_some_and(|&(column, _)| column == 0) && rng.random_bool(0.5) {
        order.push((rng.random_range(1..=2), *DIRECTIONS.choose(rng).unwrap()));
    }
    Ranked {
        body: format!(
            "SELECT {measure} AS m, {other} AS n, {keys} FROM t{filter} GROUP BY {keys}{having}"
        ),
        order,
        limit: [1, 3, 10, 10, 50, 1000].choose(rng).copied(),
        offset: *[0, 0, 0, 2, 40].choose(rng).unwrap(),
    }
}

/// Loads the rows into one server and into three, and returns how the queries went wrong.
pub async fn failures(
    label: &str,
    rows: &RecordBatch,
    queries: &[Ranked],
    settings: &[Diagnostics],
) -> Vec<String> {
    let segment_rows = rows.num_rows().div_ceil(24) as u32;
    let clusters = [Cluster::start(1), Cluster::start(3)];
    for cluster in &clusters {
        cluster.load("t", Layout::new(segment_rows, segment_rows * 2), rows).await;
    }
    let oracle = Oracle::new("t", rows);
    let mut failures = Vec::new();
    'queries: for query in queries {
        let (expected, sql) = (oracle.expect(query).await, query.sql());
        for cluster in &clusters {
            for &diagnostics in settings {
                let outcome = cluster.run_with(&sql, diagnostics).await;
                let outcome = outcome.map_err(|status| status.to_string());
                if let Err(fault) = outcome.and_then(|answer| expected.check(&answer)) {
                    let servers = cluster.servers.len();
                    failures.push(format!(
                        "{label}: {sql}\n  {fault}\n  {servers} servers, {diagnostics:?}"
                    ));
                    continue 'queries;
                }
            }
        }
    }
    failures
}

async fn check_small(shape: Keys) {
    let mut all = Vec::new();
    for seed in seeds(1) {
        let rng = &mut StdRng::seed_from_u64(seed * 4 + shape as u64);
        let rows = table(rng, shape, SMALL_ROWS);
        let mut queries = Vec::new();
        for measure in MEASURES {
            for directions in DIRECTIONS.chunks(2) {
                let direction = directions.choose(rng).unwrap();
                queries.push(dressed(rng, measure, &[(0, direction)]));
            }
        }
        for direction in DIRECTIONS {
            queries.push(dressed(rng, "COUNT(*)", &[(2, direction)]));
        }
        queries.extend(["COUNT(*)", "AVG(signed)"].map(|measure| dressed(rng, measure, &[])));
        let settings = [LARGE, LARGE_UNBOUNDED, Diagnostics { hash_bits: 5, ..LARGE }];
        all.extend(failures(&format!("seed {seed}, {shape:?}"), &rows, &queries, &settings).await);
    }
    assert!(all.is_empty(), "{}", all.join("\n\n"));
}

/// Asks for the direction in which each measure can be bounded.
#[tokio::test]
async fn bounds_hold_for_the_buckets_that_no_server_lists() {
    let mut all = Vec::new();
    for seed in seeds(1) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let shape = [Keys::Skewed, Keys::Uniform, Keys::Unique, Keys::Tied][seed as usize % 4];
        let rows = table(rng, shape, MEDIUM_ROWS);
        let queries = MEASURES.map(|measure| {
            let is_ascending = measure.starts_with("MIN") || measure.contains('-');
            let direction = DIRECTIONS[usize::from(is_ascending) * 2 + rng.random_range(0..2)];
            dressed(rng, measure, &[(0, direction)])
        });
        all.extend(failures(&format!("seed {seed}, {shape:?}"), &rows, &queries, &[LARGE]).await);
    }
    assert!(all.is_empty(), "{}", all.join("\n\n"));
}

async fn check_large(shape: Keys, queries: &[Ranked]) {
    let rows = table(&mut StdRng::seed_from_u64(0), shape, LARGE_ROWS);
    let failures = failures(&format!("{shape:?}"), &rows, queries, &[PLAIN, UNBOUNDED]).await;
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[tokio::test]
async fn uniform_keys() {
    check_small(Keys::Uniform).await;
}

#[tokio::test]
async fn skewed_keys() {
    check_small(Keys::Skewed).await;
}

#[tokio::test]
async fn unique_keys() {
    check_small(Keys::Unique).await;
}

#[tokio::test]
async fn tied_keys() {
    check_small(Keys::Tied).await;
}

#[tokio::test]
async fn many_skewed_keys() {
    let queries = [
        top("name", "COUNT(*)", "DESC"),
        top("k", "SUM(signed)", "DESC NULLS LAST"),
        top("k", "COUNT(DISTINCT visitor)", "DESC"),
    ];
    check_large(Keys::Skewed, &queries).await;
}

#[tokio::test]
async fn many_uniform_keys() {
    let further_key = vec![(0, "DESC"), (1, "ASC")];
    let queries = [
        Ranked { order: further_key, offset: 100, ..top("k", "COUNT(*)", "DESC") },
        top("k", "AVG(signed)", "ASC"),
    ];
    check_large(Keys::Uniform, &queries).await;
}

/// Each of 12 files has 400 keys of its own that beat the winner's share on any server that holds
/// fewer than 11 of the files.
#[tokio::test]
async fn a_winner_that_is_in_no_servers_own_top_k() {
    let cluster = Cluster::start(3);
    for file in 0..12 {
        let select = format!(
            "SELECT 'own {file} ' || (value % 400) AS k, value / 400 AS v FROM range(4400)
             UNION ALL SELECT 'winner', 100 + {file}"
        );
        cluster
            .load_sql("t", Layout::default(), &format!("SELECT *, 1 AS one FROM ({select})"))
            .await;
    }
    for (measure, direction, total) in [
        ("COUNT(*)", "DESC", 12),
        ("SUM(one)", "DESC", 12),
        ("SUM(-one)", "ASC", -12),
        ("COUNT(DISTINCT v)", "DESC", 12),
    ] {
        let sql = format!("SELECT k, {measure} m FROM t GROUP BY k ORDER BY m {direction} LIMIT 1");
        for diagnostics in [PLAIN, LARGE, LARGE_UNBOUNDED] {
            let answer = cluster.run_with(&sql, diagnostics).await.unwrap();
            assert_eq!(answer.lines(), [format!("winner {total}")], "{sql}, {diagnostics:?}");
            assert!(answer.stats.servers_queried > 1, "the files all went to one server");
        }
    }
}

/// Every server's best key is cancelled out on the others.
#[tokio::test]
async fn a_partial_signed_sum_proves_nothing() {
    let cluster = Cluster::start(3);
    for file in 0..12 {
        let select = format!(
            "SELECT value AS k, CASE WHEN value = 500 THEN 1 WHEN value % 12 = {file} THEN 1100
             ELSE -100 END AS v FROM range(600)"
        );
        cluster.load_sql("t", Layout::default(), &select).await;
    }
    let sql = "SELECT k, SUM(v) s FROM t GROUP BY k ORDER BY s DESC, k LIMIT 2";
    for diagnostics in [PLAIN, LARGE, LARGE_UNBOUNDED] {
        let answer = cluster.run_with(sql, diagnostics).await.unwrap();
        assert_eq!(answer.lines(), ["500 12", "0 0"], "{diagnostics:?}");
    }
}
