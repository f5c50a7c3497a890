//! The narrowest type that holds a column's values without changing any.

use arrow::{
    array::timezone::Tz,
    compute::kernels::cast_utils::{Parser, string_to_datetime},
    datatypes::{DataType, Date32Type, TimeUnit},
};

/// A double holds every integer up to this one.
const MAX_EXACT_IN_DOUBLE: u64 = 1 << f64::MANTISSA_DIGITS;
pub const DATE_LENGTH: usize = "2025-01-31".len();
const MICROSECOND_DIGITS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Empty,
    Boolean,
    Integer { fits_double: bool },
    Double,
    Date,
    Timestamp { has_zone: bool, has_nanos: bool },
    Text,
}

impl Kind {
    pub fn of(text: &str) -> Self {
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return Self::Boolean;
        }
        Self::of_number(text).or_else(|| Self::of_time(text)).unwrap_or(Self::Text)
    }

    /// The kind that also holds `text`.
    pub fn widen(self, text: &str) -> Self {
        use Kind::{Date, Double, Empty, Integer, Text, Timestamp};
        if self == Text {
            return Text;
        }
        match (self, Self::of(text)) {
            (old, new) if old == Empty || old == new => new,
            (Integer { .. }, Integer { .. }) => Integer { fits_double: false },
            (Integer { fits_double: true }, Double) | (Double, Integer { fits_double: true }) => {
                Double
            }
            (Date, local @ Timestamp { has_zone: false, .. })
            | (local @ Timestamp { has_zone: false, .. }, Date) => local,
            (Timestamp { has_zone, .. }, Timestamp { has_zone: other, .. })
                if has_zone == other =>
            {
                Timestamp { has_zone, has_nanos: true }
            }
            _ => Text,
        }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer { .. } => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp { has_zone, has_nanos } => {
                let unit = if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, has_zone.then(|| "UTC".into()))
            }
            Self::Empty | Self::Text => DataType::Utf8,
        }
    }

    fn of_number(text: &str) -> Option<Self> {
        if matches!(text, "NaN" | "nan" | "inf" | "-inf" | "Infinity" | "-Infinity") {
            return Some(Self::Double);
        }
        if has_leading_zero(text) {
            return None;
        }
        if let Ok(integer) = text.parse::<i64>() {
            // A plus sign before nothing but digits usually starts a telephone number.
            let fits_double = integer.unsigned_abs() <= MAX_EXACT_IN_DOUBLE;
            return (!text.starts_with('+')).then_some(Self::Integer { fits_double });
        }
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
        // A number this large that is written out in full is meant to its last digit.
        let keeps_digits = number.abs() < MAX_EXACT_IN_DOUBLE as f64 || text.contains(['e', 'E']);
        keeps_digits.then_some(Self::Double)
    }

    fn of_time(text: &str) -> Option<Self> {
        if text.len() == DATE_LENGTH {
            let is_iso = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
            return Date32Type::parse(text).filter(|_| is_iso).map(|_| Self::Date);
        }
        // Arrow's timestamp parsers go through nanoseconds, which end in the year 2262.
        string_to_datetime(&"+00:00".parse::<Tz>().ok()?, text).ok()?;
        let has_nanos = fraction_digits(text) > MICROSECOND_DIGITS;
        Some(Self::Timestamp { has_zone: has_zone(text), has_nanos })
    }
}

/// Whether this is a code such as 007, which as a number would lose its zeros.
pub fn has_leading_zero(number: &str) -> bool {
    matches!(number.trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// Whether anything follows the time of day.
pub fn has_zone(timestamp: &str) -> bool {
    let time = timestamp.get(DATE_LENGTH + 1..).unwrap_or_default();
    time.contains(|character| !matches!(character, '0'..='9' | ':' | '.'))
}

/// How many digits after the point matter.
pub fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let length = fraction.bytes().take_while(u8::is_ascii_digit).count();
    fraction[..length].trim_end_matches('0').len()
}
