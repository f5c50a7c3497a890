//! The one spelling of each value as text, which loads read back.

use arrow::{
    array::{Array, ArrayRef, AsArray, Int64Array, StringArray, StringBuilder},
    compute::{cast, kernels::cmp::gt_eq, nullif},
    datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit},
    error::ArrowError,
    util::display::{ArrayFormatter, FormatOptions},
};

use super::json;
use crate::Result;

/// The start of 1973. Liberia gave up the last offset with seconds the year before.
const WHOLE_MINUTE_OFFSETS_SINCE_SECONDS: i64 = 94_694_400;

/// Times are in ISO 8601, bytes in hexadecimal, and lists and other nested values in JSON.
pub fn to_text(column: &ArrayRef) -> Result<StringArray> {
    if let Some(texts) = column.as_string_opt::<i32>() {
        return Ok(texts.clone());
    }
    if !column.data_type().is_nested() {
        return Ok(scalars_to_text(column)?);
    }
    let mut texts = StringBuilder::new();
    json::each_value(column, |json| texts.append_option(json.map(String::from_utf8_lossy)))?;
    Ok(texts.finish())
}

pub fn scalars_to_text(column: &dyn Array) -> Result<StringArray, ArrowError> {
    if let DataType::Interval(_) = column.data_type() {
        let intervals = cast(column, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>().iter();
        return Ok(intervals.map(|interval| interval.map(interval_to_text)).collect());
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    let in_utc = old_times_in_utc(column)?;
    let nulls = column.logical_nulls();
    let mut texts = StringBuilder::new();
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else if let Some(in_utc) = in_utc.as_ref().filter(|in_utc| in_utc.is_valid(row)) {
            texts.append_value(in_utc.value(row));
        } else {
            formatter.value(row).write(&mut texts)?;
            texts.append_value("");
        }
    }
    Ok(texts.finish())
}

/// ISO 8601, as Arrow writes a duration. Parts of opposite signs each have their own.
fn interval_to_text(interval: IntervalMonthDayNano) -> String {
    let parts = [interval.months.into(), interval.days.into(), interval.nanoseconds];
    if parts == [0; 3] {
        return "P0D".into();
    }
    let (start, sign) = if parts.iter().all(|part| *part <= 0) { ("-P", -1) } else { ("P", 1) };
    let [months, days, nanoseconds] = parts.map(|part| sign * i128::from(part));
    let mut text = start.to_owned();
    for (count, unit) in [(months, 'M'), (days, 'D')] {
        if count != 0 {
            text += &format!("{count}{unit}");
        }
    }
    if nanoseconds != 0 {
        let (minus, length) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.abs());
        let seconds = format!("{}.{:09}", length / 1_000_000_000, length % 1_000_000_000);
        text += &format!("T{minus}{}S", seconds.trim_end_matches('0').trim_end_matches('.'));
    }
    text
}

/// The text of the timestamps whose zone may have had an offset with seconds, which ISO 8601 would
/// round. The other rows are NULL.
fn old_times_in_utc(column: &dyn Array) -> Result<Option<StringArray>, ArrowError> {
    let DataType::Timestamp(unit, Some(zone)) = column.data_type() else { return Ok(None) };
    if zone.starts_with(['+', '-']) || **zone == *"UTC" {
        return Ok(None);
    }
    let ticks_per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let limit = Int64Array::new_scalar(WHOLE_MINUTE_OFFSETS_SINCE_SECONDS * ticks_per_second);
    let ticks = cast(column, &DataType::Int64)?;
    let old = nullif(&ticks, &gt_eq(&ticks, &limit)?)?;
    scalars_to_text(&cast(&old, &DataType::Timestamp(*unit, Some("UTC".into())))?).map(Some)
}
