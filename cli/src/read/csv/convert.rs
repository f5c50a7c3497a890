//! Parses columns of text into their types, refusing any value that would change.

use anyhow::{Result, bail};
use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Field, SchemaRef, TimeUnit},
};

use super::kind::{DATE_LENGTH, Kind, fraction_digits, has_leading_zero, has_zone};

/// Enough of a value to find it in its line.
const MAX_SHOWN_CHARS: usize = 60;

/// `lines` has the line of each row of `text`.
pub fn batch(text: &RecordBatch, lines: &[u64], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = text.columns().iter().zip(schema.fields());
    let columns = columns.map(|(text, field)| column(text, lines, field));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

fn column(text: &ArrayRef, lines: &[u64], field: &Field) -> Result<ArrayRef> {
    let data_type = field.data_type();
    if data_type == text.data_type() {
        return Ok(text.clone());
    }
    // The cast gives NULL for what it cannot parse.
    let parsed = cast(text, data_type)?;
    for (row, value) in text.as_string::<i32>().iter().enumerate() {
        if let Some(value) = value
            && (parsed.is_null(row) || loses_detail(value.trim_ascii(), data_type))
        {
            let (line, name) = (lines[row], field.name());
            let shown: String = value.chars().take(MAX_SHOWN_CHARS).collect();
            bail!("line {line}: column {name:?} has type {data_type}, which cannot hold {shown:?}");
        }
    }
    Ok(parsed)
}

/// Whether the cast takes `text` only by dropping a part of it.
fn loses_detail(text: &str, data_type: &DataType) -> bool {
    match data_type {
        DataType::Float64 => !fits_double(text),
        DataType::Float32 => !fits_double(text) || overflows_float(text),
        DataType::Decimal128(_, scale) => {
            has_leading_zero(text) || decimal_places(text) > i64::from(*scale)
        }
        DataType::Date32 => text.len() > DATE_LENGTH,
        DataType::Timestamp(unit, zone) => {
            fraction_digits(text) > digits_of(*unit) || (zone.is_none() && has_zone(text))
        }
        _ => data_type.is_integer() && has_leading_zero(text),
    }
}

fn fits_double(number: &str) -> bool {
    let kind = Kind::of(number.trim_start_matches('+'));
    matches!(kind, Kind::Double | Kind::Integer { fits_double: true })
}

fn overflows_float(number: &str) -> bool {
    number.parse::<f64>().is_ok_and(|wide| wide.is_finite() && (wide as f32).is_infinite())
}

fn decimal_places(number: &str) -> i64 {
    let exponent = number.split_once(['e', 'E']).and_then(|(_, exponent)| exponent.parse().ok());
    (fraction_digits(number) as i64).saturating_sub(exponent.unwrap_or(0))
}

fn digits_of(unit: TimeUnit) -> usize {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}
