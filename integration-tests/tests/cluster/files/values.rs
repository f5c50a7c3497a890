//! Random columns, rich in extremes and in text that means something to CSV, JSON or a spreadsheet.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
        Int64Array, ListArray, RecordBatch, StringArray,
    },
    buffer::OffsetBuffer,
    compute::cast,
    datatypes::{DataType, DataType::*, TimeUnit, TimeUnit::*},
};
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};

const PIECES: [&str; 30] = [
    "",
    " ",
    ",",
    ";",
    "\t",
    "|",
    "\"",
    "'",
    "\n",
    "\r",
    "\r\n",
    "\\",
    "=",
    "+",
    "-",
    "@",
    "NULL",
    "NA",
    "NaN",
    "007",
    "1.5",
    "true",
    "2024-02-29",
    "[",
    "{",
    "é",
    "😀",
    "\0",
    "\u{feff}",
    "x",
];
const ODD_FLOATS: [f64; 8] =
    [0.0, -0.0, 0.1, 1e21, 5e-324, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
const DAY_SECONDS: i128 = 86_400;
/// About the years -240 to 12,900, which have a sign in ISO 8601 at both ends.
const DAYS: RangeInclusive<i128> = -807_000..=4_000_000;

pub fn inferred_types() -> Vec<DataType> {
    let times = [Timestamp(Microsecond, None), Timestamp(Nanosecond, Some("UTC".into()))];
    let others =
        [Boolean, Int64, UInt64, Float64, Decimal128(38, 0), Decimal128(38, 10), Date32, Utf8];
    others.into_iter().chain(times).collect()
}

pub fn scalar_types() -> Vec<DataType> {
    let mut types = inferred_types();
    types.extend([Int8, Int16, Int32, UInt8, UInt16, UInt32, Float32, Binary, Date64]);
    types.extend([Decimal128(5, 2), Decimal128(18, 18), Time32(Millisecond), Time64(Nanosecond)]);
    types.extend([Timestamp(Second, None), Timestamp(Millisecond, Some("+05:30".into()))]);
    types.extend([Timestamp(Microsecond, Some("Europe/Amsterdam".into())), Duration(Microsecond)]);
    types
}

/// A column `id` that counts the rows, and then one of each type.
pub fn table(random: &mut StdRng, types: &[DataType], rows: usize) -> RecordBatch {
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let columns = (types.iter().enumerate()).map(|(position, data_type)| {
        (format!("c{position}"), column(random, data_type, rows), true)
    });
    RecordBatch::try_from_iter_with_nullable(
        [("id".to_owned(), id, true)].into_iter().chain(columns),
    )
    .unwrap()
}

fn some<T>(random: &mut StdRng, rows: usize, value: impl Fn(&mut StdRng) -> T) -> Vec<Option<T>> {
    (0..rows).map(|_| random.random_ratio(9, 10).then(|| value(random))).collect()
}

fn column(random: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    let odd_float =
        |random: &mut StdRng| random.random::<bool>().then(|| *ODD_FLOATS.choose(random).unwrap());
    match data_type {
        Boolean => Arc::new(BooleanArray::from(some(random, rows, |random| random.random()))),
        // All NaNs are stored as one.
        Float32 => Arc::new(Float32Array::from(some(random, rows, |random| {
            let float = odd_float(random).map_or(f32::from_bits(random.random()), |odd| odd as f32);
            if float.is_nan() { f32::NAN } else { float }
        }))),
        Float64 => Arc::new(Float64Array::from(some(random, rows, |random| {
            let float = odd_float(random).unwrap_or(f64::from_bits(random.random()));
            if float.is_nan() { f64::NAN } else { float }
        }))),
        Utf8 => Arc::new(StringArray::from(some(random, rows, text))),
        Binary => Arc::new(BinaryArray::from_iter(some(random, rows, |random| {
            Vec::from_iter((0..random.random_range(0..4)).map(|_| random.random::<u8>()))
        }))),
        List(item) => {
            let lengths = some(random, rows, |random| random.random_range(0..4_usize));
            let items = column(random, item.data_type(), lengths.iter().flatten().sum());
            let offsets =
                OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
            let nulls = lengths.iter().map(Option::is_some).collect();
            Arc::new(ListArray::new(item.clone(), offsets, items, Some(nulls)))
        }
        _ => counted(random, data_type, rows),
    }
}

fn text(random: &mut StdRng) -> String {
    (0..random.random_range(0..4)).map(|_| *PIECES.choose(random).unwrap()).collect()
}

/// For the types that are an integer inside.
fn counted(random: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    let (range, step) =
        (range_of(data_type), if *data_type == Date64 { DAY_SECONDS * 1000 } else { 1 });
    let integers = Decimal128Array::from(some(random, rows, |random| {
        let any = random.random_range(range.clone());
        step * [*range.start(), *range.end(), any % 100, any, any].choose(random).unwrap()
    }));
    let inner = match data_type {
        Decimal128(..) => return Arc::new(integers.with_data_type(data_type.clone())),
        Date32 | Time32(_) => &Int32,
        _ if data_type.is_temporal() => &Int64,
        _ => data_type,
    };
    cast(&cast(&integers.with_data_type(Decimal128(38, 0)), inner).unwrap(), data_type).unwrap()
}

fn range_of(data_type: &DataType) -> RangeInclusive<i128> {
    let day = |unit: &TimeUnit| DAY_SECONDS * 1000_i128.pow(*unit as u32);
    let values = 1 << (8 * data_type.primitive_width().unwrap().min(8));
    match data_type {
        Decimal128(digits, _) => {
            1 - 10_i128.pow((*digits).into())..=10_i128.pow((*digits).into()) - 1
        }
        Date32 | Date64 => DAYS,
        Time32(unit) | Time64(unit) => 0..=day(unit) - 1,
        Timestamp(unit, _) if *unit != Nanosecond => {
            DAYS.start() * day(unit)..=DAYS.end() * day(unit)
        }
        _ if data_type.is_unsigned_integer() => 0..=values - 1,
        _ => -values / 2..=values / 2 - 1,
    }
}
