//! Random predicates of every kind that the pruners read, and a few that they cannot.

use arrow::datatypes::DataType;
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};

use super::column::Column;

pub const COMPARISONS: [&str; 7] = ["=", "=", "<>", "<", "<=", ">", ">="];

/// Below this, an integer and its half are exact as REAL, so every engine compares them alike.
const EXACT_AS_REAL: f64 = 4e6;

pub fn random_predicate(rng: &mut StdRng, columns: &[Column], depth: u32) -> String {
    if depth == 0 || rng.random_bool(0.4) {
        return leaf(rng, columns);
    }
    let left = random_predicate(rng, columns, depth - 1);
    match rng.random_range(0..8) {
        0..3 => format!("({left}) AND ({})", random_predicate(rng, columns, depth - 1)),
        3..6 => format!("({left}) OR ({})", random_predicate(rng, columns, depth - 1)),
        6 => format!("NOT ({left})"),
        _ => {
            let tests =
                ["= FALSE", "IS TRUE", "IS NOT TRUE", "IS FALSE", "IS NOT FALSE", "IS NULL"];
            format!("({left}) {}", tests.choose(rng).unwrap())
        }
    }
}

fn leaf(rng: &mut StdRng, columns: &[Column]) -> String {
    let column = columns.choose(rng).unwrap();
    let name = column.name;
    let not = if rng.random_bool(0.3) { "NOT " } else { "" };
    let comparison = COMPARISONS.choose(rng).unwrap();
    // One style for a whole list: engines differ on the common type of a mixed one.
    let style = rng.random_range(0..6);
    let value = |rng: &mut StdRng| {
        if rng.random_bool(0.02) { "NULL".to_owned() } else { literal(rng, column, style) }
    };
    match rng.random_range(0..16) {
        0..4 => format!("{name} {comparison} {}", value(rng)),
        4 => format!("{} {comparison} {name}", value(rng)),
        5 | 6 => format!("{name} {not}BETWEEN {} AND {}", value(rng), value(rng)),
        7..10 => {
            let length = *[1, 2, 3, 5, 40].choose(rng).unwrap();
            let list: Vec<_> = (0..length).map(|_| value(rng)).collect();
            format!("{name} {not}IN ({})", list.join(", "))
        }
        10 => format!("{name} IS {not}NULL"),
        11 => format!("{name} IS {not}DISTINCT FROM {}", value(rng)),
        12 | 13 => {
            let word = columns.iter().find(|column| column.name == "word").unwrap().sample(rng);
            let part: String = word
                .chars()
                .skip(rng.random_range(0..4) / 3)
                .take(rng.random_range(0..50) / 4 + 1)
                .collect();
            let (before, after) =
                [("", "%"), ("", ""), ("", "_%"), ("%", "%"), ("%", "%"), ("%", ""), ("_%", "%_")]
                    .choose(rng)
                    .unwrap();
            let like = if rng.random_bool(0.25) { "ILIKE" } else { "LIKE" };
            format!("word {not}{like} {}", quoted(&format!("{before}{part}{after}")))
        }
        14 => format!("id {comparison} {}", columns[0].sample(rng)),
        _ => {
            let opaque = [
                "flag",
                "id % 3 = 1",
                "i8 + 1 > 0",
                "i16 < i32",
                "f32 >= f64",
                "length(word) > 4",
                "CAST(f64 AS INT) = 0",
                "CAST(ts AS DATE) <= DATE '1970-01-01'",
                "coalesce(u8, 0) < 100",
            ];
            opaque.choose(rng).unwrap().to_string()
        }
    }
}

/// A literal to compare the column with. The lower styles have another type than the column.
fn literal(rng: &mut StdRng, column: &Column, style: u32) -> String {
    let value = column.sample(rng);
    let small = value.parse::<f64>().ok().filter(|n| n.abs() < EXACT_AS_REAL).unwrap_or(0.0);
    let near = small.floor() + [0.0, 0.5].choose(rng).unwrap();
    let data_type = &column.data_type;
    match (data_type, style) {
        (DataType::Boolean, _) => value,
        (DataType::Utf8, _) => quoted(&value),
        (DataType::Binary, _) => {
            format!("X'{}'", value.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
        (DataType::Date32, 0) => {
            format!("TIMESTAMP '{value} {}:00:00'", ["00", "12"].choose(rng).unwrap())
        }
        (DataType::Date32, 3..) => format!("DATE '{value}'"),
        (DataType::Timestamp(_, None), 0) => format!("DATE '{}'", &value[..10]),
        (DataType::Timestamp(_, Some(_)), 0) => format!("'{value}+06:00'"),
        (DataType::Timestamp(..), 3..) => format!("TIMESTAMP '{value}'"),
        (DataType::Date32 | DataType::Timestamp(..), _) => quoted(&value),
        (DataType::Decimal128(38, _), 0 | 1) => format!("{}", small.floor()),
        (_, 0) => format!("{near:.1}"),
        (_, 1) if data_type.is_integer() => format!("CAST({near:.1} AS DECIMAL(12, 1))"),
        (_, 1) => format!("{}", small.floor()),
        (_, 2) if data_type.is_integer() && rng.random_bool(0.5) => {
            ["-1", "256", "-70000", "5000000000"].choose(rng).unwrap().to_string()
        }
        (DataType::Float32, 3..) => format!("CAST('{value}' AS REAL)"),
        (DataType::Float32 | DataType::Float64, _) => format!("CAST('{value}' AS DOUBLE)"),
        (DataType::Decimal128(precision, scale), _) => {
            format!("CAST('{value}' AS DECIMAL({precision}, {scale}))")
        }
        (_, 3) => quoted(&value),
        _ => value,
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
