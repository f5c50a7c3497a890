//! Random queries. None overflows or leaves a value open, so the oracle is right about each.

use arrow::datatypes::DataType;
use rand::{
    Rng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};

use super::{
    column::Column,
    predicate::{COMPARISONS, random_predicate},
};
use crate::harness::Ranked;

const DIRECTIONS: [&str; 5] = ["ASC", "DESC", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"];

const EXPRESSIONS: [&str; 16] = [
    "id % 7",
    "id - 1",
    "i8 + 1",
    "i16 / 100",
    "i32 * 2 - u8",
    "f64 + f32",
    "price * 2",
    "i16 > 0",
    "length(word)",
    "upper(word)",
    "substr(word, 1, 2)",
    "word || CAST(u8 AS TEXT)",
    "coalesce(i16, -1)",
    "CASE WHEN flag THEN word ELSE 'no' END",
    "date_trunc('month', ts)",
    "extract(year FROM dt)",
];

struct Output {
    sql: String,
    /// False if its last digits depend on the order of the rows, which rules out sorting by it.
    exact: bool,
}

/// The rows that pass a random predicate.
pub fn random_filter(rng: &mut StdRng, columns: &[Column]) -> Ranked {
    let predicate = random_predicate(rng, columns, 2);
    Ranked { body: format!("SELECT id FROM t WHERE {predicate}"), ..Default::default() }
}

/// The best few rows by stored columns, which is the limit pruner's work.
pub fn random_best_rows(rng: &mut StdRng, columns: &[Column]) -> Ranked {
    let [first, second] = [(); 2].map(|()| columns.choose(rng).unwrap().name);
    let predicate = random_predicate(rng, columns, 0);
    let keys = 0..rng.random_range(1..=2);
    Ranked {
        body: format!("SELECT {first} AS c0, {second} AS c1, id AS c2 FROM t WHERE {predicate}"),
        order: keys.map(|place| (place, *DIRECTIONS.choose(rng).unwrap())).collect(),
        limit: [1, 10, 100].choose(rng).copied(),
        offset: 0,
    }
}

pub fn random_query(rng: &mut StdRng, columns: &[Column]) -> Ranked {
    let aggregated = rng.random_bool(0.7);
    let mut keys: Vec<_> =
        (0..rng.random_range(usize::from(!aggregated)..=3)).map(|_| scalar(rng, columns)).collect();
    keys.sort();
    keys.dedup();
    let mut outputs: Vec<_> =
        keys.iter().map(|key| Output { sql: key.clone(), exact: true }).collect();

    let mut clauses = String::new();
    if rng.random_bool(0.6) {
        clauses += &format!(" WHERE {}", random_predicate(rng, columns, 2));
    }
    if aggregated {
        // DataFusion refuses two orders in one query.
        let joined = ["word, ',' ORDER BY id DESC", "DISTINCT word, '|' ORDER BY word"];
        let joined = joined.choose(rng).unwrap();
        outputs.extend((0..rng.random_range(1..=4)).map(|_| aggregate(rng, columns, joined)));
        if !keys.is_empty() {
            clauses += &format!(" GROUP BY {}", keys.join(", "));
        }
        if rng.random_bool(0.25) {
            let measures = ["COUNT(*)", "COUNT(DISTINCT i16)", "SUM(i8)", "MIN(f64)", "MAX(id)"];
            let (measure, comparison) =
                (measures.choose(rng).unwrap(), COMPARISONS.choose(rng).unwrap());
            clauses += &format!(" HAVING {measure} {comparison} {}", rng.random_range(0..5));
        }
    }

    let mut sortable: Vec<_> = (0..outputs.len()).filter(|&place| outputs[place].exact).collect();
    sortable.shuffle(rng);
    sortable.truncate(rng.random_range(0..=3));
    let order =
        sortable.into_iter().map(|place| (place, *DIRECTIONS.choose(rng).unwrap())).collect();

    let distinct = if !aggregated && rng.random_bool(0.3) { "DISTINCT " } else { "" };
    let select: Vec<_> = outputs
        .iter()
        .enumerate()
        .map(|(place, output)| format!("{} AS c{place}", output.sql))
        .collect();
    Ranked {
        body: format!("SELECT {distinct}{} FROM t{clauses}", select.join(", ")),
        order,
        limit: [0, 1, 1, 3, 3, 10, 10, 10, 100]
            .choose(rng)
            .copied()
            .filter(|_| rng.random_bool(0.6)),
        offset: *[0, 0, 0, 0, 0, 0, 1, 15].choose(rng).unwrap(),
    }
}

fn scalar(rng: &mut StdRng, columns: &[Column]) -> String {
    let sql = if rng.random_bool(0.7) {
        columns.choose(rng).unwrap().name
    } else {
        EXPRESSIONS.choose(rng).unwrap()
    };
    sql.to_owned()
}

/// `joined` holds the arguments for a STRING_AGG.
fn aggregate(rng: &mut StdRng, columns: &[Column], joined: &str) -> Output {
    let any = scalar(rng, columns);
    let summable: Vec<_> = columns.iter().filter(|column| column.summable).collect();
    let Column { name: number, data_type, .. } = summable.choose(rng).unwrap();
    let plain_number = if matches!(data_type, DataType::Decimal128(..)) { "id" } else { number };
    let (call, exact) = match rng.random_range(0..20) {
        0..3 => ("COUNT(*)".to_owned(), true),
        3 => (format!("COUNT({any})"), true),
        4 | 5 => (format!("COUNT(DISTINCT {any})"), true),
        6..9 => (format!("SUM({number})"), true),
        9 | 10 => (format!("MIN({any})"), true),
        11 | 12 => (format!("MAX({any})"), true),
        13 => (format!("AVG({number})"), true),
        14 => (format!("MEDIAN({number})"), true),
        15 => {
            let fraction = ["0.0", "0.25", "0.75", "1.0"].choose(rng).unwrap();
            (format!("percentile_cont({fraction}) WITHIN GROUP (ORDER BY {plain_number})"), false)
        }
        16 => {
            let function = ["var_samp", "var_pop", "stddev", "stddev_pop"].choose(rng).unwrap();
            (format!("{function}({plain_number})"), false)
        }
        17 => (format!("{}(flag)", ["BOOL_AND", "BOOL_OR"].choose(rng).unwrap()), true),
        18 => (format!("{}(DISTINCT {plain_number})", ["SUM", "AVG"].choose(rng).unwrap()), true),
        _ => (format!("STRING_AGG({joined})"), true),
    };
    let filter = if rng.random_bool(0.2) {
        format!(" FILTER (WHERE {})", random_predicate(rng, columns, 0))
    } else {
        String::new()
    };
    Output { sql: call + &filter, exact }
}
