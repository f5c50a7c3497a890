//! A table's time column, and the periods that its files keep to. Periods count from the start of
//! 1970 in UTC, and a time without a zone is taken to be in UTC.

use std::ops::Range;

use arrow::{
    array::{Array, AsArray, Int64Array, RecordBatch},
    compute::{cast, kernels::cast_utils::string_to_datetime},
    datatypes::{DataType, Int64Type, Schema, TimeUnit},
    util::display::array_value_to_string,
};
use chrono::{DateTime, Utc};
use tamis_common::{
    Error, Result,
    catalog::{Settings, Snapshot, column_index},
};
use tamis_proto::v1;
use tamis_vector::Scalar;

const SECOND_NANOS: i128 = 1_000_000_000;
const DAY_NANOS: i128 = 24 * 3600 * SECOND_NANOS;

/// Nanoseconds since 1970.
pub type Moment = i128;

pub fn moment_of(time: DateTime<Utc>) -> Moment {
    i128::from(time.timestamp()) * SECOND_NANOS + i128::from(time.timestamp_subsec_nanos())
}

pub fn parse_range(range: &v1::TimeRange) -> Result<Range<Moment>> {
    let parse = |text: &str| {
        string_to_datetime(&Utc, text).map(moment_of).map_err(|_| {
            Error::Invalid(format!("\"{text:.100}\" is not a date or timestamp in ISO 8601"))
        })
    };
    let moments = parse(&range.from)?..parse(&range.to)?;
    if moments.is_empty() {
        return Err(Error::Invalid("the range to replace must end after it starts".into()));
    }
    Ok(moments)
}

/// The column's values are *ticks* since 1970: days, seconds or fractions of a second.
#[derive(Clone, Copy)]
pub struct Clock {
    pub column: usize,
    tick_nanos: i128,
    period_nanos: i128,
}

impl Clock {
    /// `None` if the table has no time column.
    pub fn of(settings: &Settings, schema: &Schema) -> Option<Self> {
        let column = column_index(schema, settings.time_column.as_ref()?).ok()?;
        let tick_nanos = match schema.field(column).data_type() {
            DataType::Date32 => DAY_NANOS,
            DataType::Timestamp(TimeUnit::Second, _) => SECOND_NANOS,
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => 1_000_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 1000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
            _ => return None,
        };
        Some(Self {
            column,
            tick_nanos,
            period_nanos: i128::from(settings.period()) * SECOND_NANOS,
        })
    }

    pub fn period_of(self, tick: i64) -> i64 {
        // A period is a second or more, and only dates, which are 32 bits, have longer ticks.
        (i128::from(tick) * self.tick_nanos).div_euclid(self.period_nanos) as i64
    }

    /// The first and last tick of a file, unless all its times are NULL, and whether any is.
    pub fn span_of(self, table: &Snapshot, file: u32) -> (Option<(i64, i64)>, bool) {
        match table.zone(file, self.column) {
            (Some((Scalar::Word(first), Scalar::Word(last))), nulls) => {
                (Some((first, last)), nulls)
            }
            (_, nulls) => (None, nulls),
        }
    }

    /// The ticks whose moments lie in the range. They may pass the ends of an `i64`.
    pub fn ticks_in(self, range: &Range<Moment>) -> Range<i128> {
        let first_from = |moment: Moment| -(-moment).div_euclid(self.tick_nanos);
        first_from(range.start)..first_from(range.end)
    }

    /// The periods before this one ended at least `age_seconds` before `now`.
    pub fn first_period_kept(self, now: Moment, age_seconds: u64) -> i128 {
        (now - i128::from(age_seconds) * SECOND_NANOS).div_euclid(self.period_nanos)
    }

    /// The period of each row, or NULL.
    pub fn periods(self, batch: &RecordBatch) -> Result<Int64Array> {
        Ok(self.ticks(batch)?.unary(|tick| self.period_of(tick)))
    }

    pub fn check_within(self, batch: &RecordBatch, range: &Range<Moment>) -> Result<()> {
        let range = self.ticks_in(range);
        let is_outside = |tick: Option<i64>| tick.is_none_or(|tick| !range.contains(&tick.into()));
        let Some(row) = self.ticks(batch)?.iter().position(is_outside) else { return Ok(()) };
        let (name, times) =
            (batch.schema_ref().field(self.column).name(), batch.column(self.column));
        let time =
            if times.is_null(row) { "NULL".into() } else { array_value_to_string(times, row)? };
        Err(Error::Invalid(format!(
            "a row whose {name} is {time} lies outside the range to replace"
        )))
    }

    fn ticks(self, batch: &RecordBatch) -> Result<Int64Array> {
        Ok(cast(batch.column(self.column), &DataType::Int64)?.as_primitive::<Int64Type>().clone())
    }
}
