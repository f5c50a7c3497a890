//! Casts that keep order, and so can move from a column to the constant it is compared with.
//!
//! Values are *ordinals* here: the integer behind a number, date or time, or the word of a float.

use arrow::{
    compute::single_decimal_to_float_lossy,
    datatypes::{DECIMAL128_MAX_PRECISION, DataType, DataType::*, Decimal128Type, TimeUnit},
};
use tamis_vector::{Kind, word};

const NANOS_PER_DAY: i128 = 86_400 * 1_000_000_000;
/// No stored integer or decimal is this far from zero.
const BEYOND: i128 = 10_i128.pow(DECIMAL128_MAX_PRECISION as u32);
/// Of a float's 53 bits, those that a few roundings leave right.
const TRUSTED_BITS: u32 = 47;

/// What a cast does to an ordinal.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Keep,
    Multiply(i128),
    DivideDown(i128),
    ToFloat { scale: i8 },
}

fn integer_range(data_type: &DataType) -> Option<(i128, i128)> {
    let bits = data_type.primitive_width().filter(|_| data_type.is_integer())? * 8;
    Some(match data_type.is_signed_integer() {
        true => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        false => (0, (1 << bits) - 1),
    })
}

/// The digits before and after the point.
fn digits(data_type: &DataType) -> Option<(i16, i8)> {
    match *data_type {
        Decimal128(precision, scale @ 0..) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => Some((integer_range(data_type)?.1.ilog10() as i16 + 1, 0)),
    }
}

fn nanos_per_tick(data_type: &DataType) -> Option<i128> {
    Some(match data_type {
        Date32 => NANOS_PER_DAY,
        Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        Timestamp(TimeUnit::Millisecond, _) | Date64 => 1_000_000,
        Timestamp(TimeUnit::Microsecond, _) => 1_000,
        Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => return None,
    })
}

fn is_in_utc(data_type: &DataType) -> bool {
    !matches!(data_type, Timestamp(_, Some(zone)) if !matches!(&**zone, "UTC" | "+00:00"))
}

impl Step {
    /// `None` for a cast that may reorder values, or that is asked to fail on those out of range.
    pub fn of(from: &DataType, to: &DataType) -> Option<Self> {
        let is_bytes =
            |to: &DataType| Kind::of(to).is_ok_and(|kind| kind == Kind::Texts) && !to.is_nested();
        match (from, to) {
            _ if from == to => Some(Self::Keep),
            (Float32, Float64) => Some(Self::Keep),
            (_, Float64) => Some(Self::ToFloat { scale: digits(from)?.1 }),
            (_, Decimal128(precision, _)) => {
                let ((whole, scale), (to_whole, to_scale)) = (digits(from)?, digits(to)?);
                // Coercion stops at the widest decimal, which need not hold every value.
                let fits = to_whole >= whole || *precision == DECIMAL128_MAX_PRECISION;
                let shift = u32::try_from(to_scale - scale).ok().filter(|_| fits)?;
                Some(Self::Multiply(10_i128.checked_pow(shift)?))
            }
            _ if to.is_integer() => {
                let ((min, max), (to_min, to_max)) = (integer_range(from)?, integer_range(to)?);
                (to_min <= min && max <= to_max).then_some(Self::Keep)
            }
            _ if from.is_string() => is_bytes(to).then_some(Self::Keep),
            (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => {
                Some(Self::Keep)
            }
            _ => Self::of_times(from, to),
        }
    }

    fn of_times(from: &DataType, to: &DataType) -> Option<Self> {
        let (tick, to_tick) = (nanos_per_tick(from)?, nanos_per_tick(to)?);
        let keeps_instant = matches!((from, to), (Timestamp(_, Some(_)), Timestamp(_, Some(_))));
        match (from, to) {
            _ if !(keeps_instant || is_in_utc(from) && is_in_utc(to)) => None,
            (_, Timestamp(..)) | (Date32, Date64) if tick >= to_tick => {
                Some(Self::Multiply(tick / to_tick))
            }
            (Timestamp(..), Timestamp(..) | Date32) => Some(Self::DivideDown(to_tick / tick)),
            _ => None,
        }
    }

    /// The least ordinal that the cast turns into `target` or more.
    pub fn first_reaching(self, target: i128) -> i128 {
        match self {
            Self::Keep | Self::Multiply(1) => target,
            Self::Multiply(factor) => target.div_euclid(factor) + i128::from(target % factor != 0),
            Self::DivideDown(divisor) => target.saturating_mul(divisor),
            Self::ToFloat { scale } => first_reaching_float(target, scale),
        }
    }
}

/// The cast rounds, so this searches around an estimate with the cast's own arithmetic.
fn first_reaching_float(target: i128, scale: i8) -> i128 {
    let float = word::to_float(target as i64);
    if float.is_nan() {
        return BEYOND;
    }
    let estimate = ((float * 10_f64.powi(scale.into())) as i128).clamp(-BEYOND, BEYOND);
    let margin = (estimate.abs() >> TRUSTED_BITS) + 2;
    let (mut low, mut high) = (estimate - margin, estimate + margin);
    while low < high {
        let middle = low + (high - low) / 2;
        let cast = single_decimal_to_float_lossy::<Decimal128Type, _>(
            &|unscaled| unscaled as f64,
            middle,
            scale.into(),
        );
        if i128::from(word::from_float(cast)) < target { low = middle + 1 } else { high = middle }
    }
    low
}
