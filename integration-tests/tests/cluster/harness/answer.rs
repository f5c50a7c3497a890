//! Results in a form that two engines can be compared in.

use std::{collections::HashMap, fmt};

use arrow::{
    array::{Array, ArrayRef, RecordBatch},
    compute::cast,
    datatypes::DataType,
    util::display::{ArrayFormatter, FormatOptions},
};
use tamis_proto::v1::QueryStats;

/// The order of a float sum may move its last digits, but not these.
const FLOAT_DIGITS: usize = 12;
/// Looser than the printed digits, since a variance loses some to cancellation.
const FLOAT_TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug)]
pub enum Cell {
    Null,
    Float(f64),
    /// Any other value, as Arrow spells it.
    Exact(String),
}

impl Cell {
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Exact(a), Self::Exact(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => {
                a == b
                    || (a.is_nan() && b.is_nan())
                    || (a - b).abs() < FLOAT_TOLERANCE * a.abs().min(b.abs())
            }
            _ => false,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Exact(text) if text.is_empty() => f.write_str("(empty)"),
            Self::Exact(text) => f.write_str(text),
            Self::Float(value) => {
                let rounded: f64 = format!("{value:.*e}", FLOAT_DIGITS - 1).parse().unwrap();
                // Adding zero drops the sign of -0.0: either zero may stand for their group.
                let text = format!("{:?}", rounded + 0.0);
                f.write_str(text.strip_suffix(".0").unwrap_or(&text))
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    /// One letter a column: see [`kind`].
    pub kinds: String,
    pub rows: Vec<Vec<Cell>>,
    pub stats: QueryStats,
    pub versions: HashMap<String, u64>,
}

impl Answer {
    pub fn new(batch: &RecordBatch) -> Self {
        let mut rows = vec![Vec::new(); batch.num_rows()];
        for column in batch.columns() {
            rows.iter_mut().zip(cells(column)).for_each(|(row, cell)| row.push(cell));
        }
        let kinds = batch.columns().iter().map(|column| kind(column.data_type())).collect();
        Self { kinds, rows, ..Default::default() }
    }

    pub fn lines(&self) -> Vec<String> {
        self.rows.iter().map(|row| line(row)).collect()
    }
}

pub fn line(row: &[Cell]) -> String {
    row.iter().map(Cell::to_string).collect::<Vec<_>>().join(" ")
}

/// The letter for a type in the `query` lines of the SQL files.
fn kind(data_type: &DataType) -> char {
    match data_type {
        DataType::Boolean => 'B',
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => 'T',
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => 'X',
        DataType::Date32 | DataType::Date64 => 'D',
        DataType::Timestamp(..) => 'P',
        DataType::Decimal128(..) => 'N',
        other if other.is_integer() => 'I',
        other if other.is_floating() => 'R',
        _ => '?',
    }
}

fn cells(column: &ArrayRef) -> Vec<Cell> {
    let column = match column.data_type() {
        DataType::Timestamp(unit, Some(_)) => {
            cast(column, &DataType::Timestamp(*unit, Some("+00:00".into()))).unwrap()
        }
        _ => column.clone(),
    };
    let nulls = column.logical_nulls();
    let formatter = ArrayFormatter::try_new(&column, &FormatOptions::default()).unwrap();
    let cell = |row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        let text = formatter.value(row).to_string();
        if column.data_type().is_floating() {
            Cell::Float(text.parse().unwrap())
        } else {
            Cell::Exact(text)
        }
    };
    (0..column.len()).map(cell).collect()
}
