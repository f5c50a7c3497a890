//! Fields of timestamps, computed on words.

use arrow::datatypes::{DataType, TimeUnit};
use tamis_proto::internal::{Call, Expr, expr::Kind};
use tamis_vector::{Vector, simd};

use super::{Form, row_expr::text_of};

/// Whole days that make about 250 years, within which every precision and calendar agrees.
const ORDINARY_SECONDS: i64 = 90_000 * 86_400;

/// `date_part` or `date_trunc` of a UTC timestamp, for the units that need no calendar.
#[derive(Clone, Copy, Debug)]
pub struct ClockField {
    ticks_per_second: i64,
    unit: Unit,
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    MinuteOfHour,
    HourOfDay,
    StartOfMinute,
    StartOfHour,
    StartOfDay,
}

pub(super) fn clock_form(call: &Call, input_types: &[DataType]) -> Option<Form> {
    let [unit, Expr { kind: Some(Kind::Column(column)) }] = &call.arguments[..] else {
        return None;
    };
    let DataType::Timestamp(precision, zone) = &input_types[*column as usize] else { return None };
    let unit = text_of(unit)?.to_lowercase();
    let unit = match (call.function.as_str(), unit.as_str(), zone.as_deref().unwrap_or("UTC")) {
        ("date_part", "minute", "UTC" | "+00:00") => Unit::MinuteOfHour,
        ("date_part", "hour", "UTC" | "+00:00") => Unit::HourOfDay,
        ("date_trunc", "minute", "UTC" | "+00:00") => Unit::StartOfMinute,
        ("date_trunc", "hour", "UTC" | "+00:00") => Unit::StartOfHour,
        ("date_trunc", "day", "UTC" | "+00:00") => Unit::StartOfDay,
        _ => return None,
    };
    let ticks_per_second = match precision {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    Some(Form::Clock(*column as usize, ClockField { ticks_per_second, unit }))
}

impl ClockField {
    /// `None` if a timestamp is so extreme that the general function has to judge it.
    pub fn of(self, timestamps: &Vector) -> Option<Vector> {
        let (words, limit) = (timestamps.words(), ORDINARY_SECONDS * self.ticks_per_second);
        let (min, max) = simd::min_max(words);
        if min < -limit || max > limit {
            return None;
        }
        // With constant divisors, the compiler multiplies instead of dividing.
        let fields = match self.ticks_per_second {
            1 => self.unit.of::<1>(words),
            1_000 => self.unit.of::<1_000>(words),
            1_000_000 => self.unit.of::<1_000_000>(words),
            _ => self.unit.of::<1_000_000_000>(words),
        };
        Some(Vector::from(fields).with_nulls(timestamps.nulls.clone()))
    }
}

impl Unit {
    fn of<const SECOND: u64>(self, ticks: &[i64]) -> Vec<i64> {
        // Unsigned division is the quicker, and whole days change no field.
        let shifted = |tick: i64| (tick as u64).wrapping_add(ORDINARY_SECONDS as u64 * SECOND);
        match self {
            Self::MinuteOfHour => simd::map(ticks, |t| (shifted(t) / (60 * SECOND) % 60) as i64),
            Self::HourOfDay => simd::map(ticks, |t| (shifted(t) / (3600 * SECOND) % 24) as i64),
            Self::StartOfMinute => simd::map(ticks, |t| t - (shifted(t) % (60 * SECOND)) as i64),
            Self::StartOfHour => simd::map(ticks, |t| t - (shifted(t) % (3600 * SECOND)) as i64),
            Self::StartOfDay => simd::map(ticks, |t| t - (shifted(t) % (86_400 * SECOND)) as i64),
        }
    }
}
