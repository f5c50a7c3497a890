//! Upper bounds on what a function returns, worked out from its arguments alone.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::{cast, kernels::length::length},
    datatypes::{DataType, Float64Type, Int64Type, IntervalMonthDayNanoType, TimeUnit},
};
use datafusion::{common::Result, logical_expr::ColumnarValue};

use super::CONCAT;

const NANOS_PER_DAY: f64 = 86_400e9;
const FEWEST_DAYS_PER_MONTH: f64 = 28.0;
const MAX_CHARACTER_BYTES: f64 = 4.0;
const HEX_DIGITS_PER_BYTE: f64 = 2.0;
/// What a list's element takes, besides the bytes of a text.
const ELEMENT_BYTES: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Growth {
    Concat,
    ConcatSeparated,
    Encode,
    Collect,
    ReplaceElements,
    Repeat,
    Pad,
    Replace,
    RegexpReplace,
    Join,
    RepeatElement,
    Resize,
    Series,
}

impl Growth {
    pub fn of(function: &str) -> Option<Self> {
        Some(match function {
            CONCAT | "concat" | "overlay" => Self::Concat,
            "concat_ws" => Self::ConcatSeparated,
            "encode" => Self::Encode,
            "make_array" | "array_concat" | "array_append" | "array_prepend" | "array_replace"
            | "array_union" | "arrays_zip" => Self::Collect,
            "array_replace_n" | "array_replace_all" => Self::ReplaceElements,
            "repeat" => Self::Repeat,
            "lpad" | "rpad" => Self::Pad,
            "replace" => Self::Replace,
            "regexp_replace" => Self::RegexpReplace,
            "array_to_string" => Self::Join,
            "array_repeat" => Self::RepeatElement,
            "array_resize" => Self::Resize,
            "range" | "generate_series" => Self::Series,
            _ => return None,
        })
    }

    /// Whether a result is usually far below its bound.
    pub fn is_loose(self) -> bool {
        matches!(self, Self::Replace | Self::RegexpReplace | Self::ReplaceElements)
    }

    /// The most bytes for each row.
    pub fn bounds(self, arguments: &[ColumnarValue], rows: usize) -> Result<Vec<usize>> {
        let measures = arguments.iter().map(Measures::of).collect::<Result<Vec<_>>>()?;
        let bound = |row: usize| {
            let at = |argument: usize| measures.get(argument).map(|measures| measures.at(row));
            let [first, second, third] = [0, 1, 2].map(|argument| at(argument).unwrap_or(0.0));
            let element = |argument: usize| {
                ELEMENT_BYTES + measures.get(argument).map_or(0.0, |measures| measures.mean_bytes)
            };
            // An integer is a position in OVERLAY, and takes no room.
            let texts = || measures.iter().filter(|measures| !measures.is_integer);
            let joined = || texts().map(|measures| measures.at(row)).sum::<f64>();
            match self {
                Self::Concat => joined(),
                Self::ConcatSeparated => joined() + first * (measures.len() as f64 - 3.0),
                Self::Encode => first * HEX_DIGITS_PER_BYTE,
                Self::Collect => measures.iter().map(|measures| measures.mean_bytes).sum(),
                Self::ReplaceElements => element(0) + first * element(2),
                Self::Repeat => first * second,
                Self::Pad => first + second * third.clamp(1.0, MAX_CHARACTER_BYTES),
                Self::Replace => first + (first + 1.0) / second.max(1.0) * third,
                // Each match is replaced, and each reference to a group copies part of the match.
                Self::RegexpReplace => first + (first + 1.0) * third,
                Self::Join => first * (second + third),
                Self::RepeatElement => second * element(0),
                Self::Resize => second * element(2),
                Self::Series if arguments.len() == 1 => first * ELEMENT_BYTES,
                Self::Series => match at(2).unwrap_or(1.0) {
                    0.0 => 0.0,
                    step => (second - first) / step * ELEMENT_BYTES,
                },
            }
        };
        // A negative bound, or the NaN that a NULL argument gives, becomes 0.
        Ok((0..rows).map(|row| bound(row) as usize).collect())
    }
}

/// One argument as numbers: a text or a list by its length, and a time in nanoseconds.
struct Measures {
    /// A constant has only one.
    values: Vec<f64>,
    mean_bytes: f64,
    is_integer: bool,
}

impl Measures {
    fn of(argument: &ColumnarValue) -> Result<Self> {
        let array = argument.to_array(1)?;
        let bytes = array.to_data().get_slice_memory_size()?;
        Ok(Self {
            values: measure(&array)?,
            mean_bytes: bytes as f64 / array.len().max(1) as f64,
            is_integer: array.data_type().is_integer(),
        })
    }

    fn at(&self, row: usize) -> f64 {
        self.values[row.min(self.values.len() - 1)]
    }
}

fn measure(array: &ArrayRef) -> Result<Vec<f64>> {
    let or_nan = |value: Option<f64>| value.unwrap_or(f64::NAN);
    let ticks = |nanos: f64| -> Result<Vec<f64>> {
        let ticks = cast(array, &DataType::Int64)?;
        let ticks = ticks.as_primitive::<Int64Type>().iter();
        Ok(ticks.map(|tick| or_nan(tick.map(|tick| tick as f64 * nanos))).collect())
    };
    match array.data_type() {
        DataType::Date32 => ticks(NANOS_PER_DAY),
        DataType::Timestamp(TimeUnit::Second, _) => ticks(1e9),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => ticks(1e6),
        DataType::Timestamp(TimeUnit::Microsecond, _) => ticks(1e3),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => ticks(1.0),
        integer if integer.is_integer() => ticks(1.0),
        _ if let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() => {
            let nanos = intervals.iter().map(|interval| {
                let interval = interval?;
                let days =
                    f64::from(interval.months) * FEWEST_DAYS_PER_MONTH + f64::from(interval.days);
                Some(days * NANOS_PER_DAY + interval.nanoseconds as f64)
            });
            Ok(nanos.map(or_nan).collect())
        }
        // A NULL text counts as empty, since a function may ignore it.
        _ => Ok(match length(array) {
            Ok(lengths) => {
                let lengths = cast(&lengths, &DataType::Float64)?;
                lengths
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(Option::unwrap_or_default)
                    .collect()
            }
            Err(_) => vec![0.0; array.len()],
        }),
    }
}
