//! The types that tables store, and the conversions that bring values to them unchanged.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, new_null_array, timezone::Tz},
    buffer::OffsetBuffer,
    compute::{CastOptions, cast_with_options},
    datatypes::{DECIMAL128_MAX_PRECISION, DataType, DataType::*, Decimal128Type, FieldRef},
};
use tamis_common::{Error, Result, render};

/// The type in which a column is stored. It holds every value of the column's own type.
pub fn stored_type(data_type: &DataType) -> Option<DataType> {
    let data_type = unpacked(data_type);
    match item_of(data_type) {
        _ if is_json(data_type) => Some(Utf8),
        Some(item) => Some(DataType::new_list(stored_type(item.data_type())?, true)),
        None => stored_scalar(data_type),
    }
}

fn stored_scalar(data_type: &DataType) -> Option<DataType> {
    Some(match data_type {
        Null | Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            let fits = (1..=DECIMAL128_MAX_PRECISION).contains(digits)
                && i16::from(*scale) <= i16::from(*digits);
            return fits.then_some(Decimal128(*digits, *scale));
        }
        Timestamp(_, Some(zone)) if zone.parse::<Tz>().is_err() => return None,
        Boolean | Float32 | Float64 | Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_)
        | Duration(_) => data_type.clone(),
        other if other.is_integer() => other.clone(),
        _ => return None,
    })
}

/// The type of the values, where a type is only an encoding of them.
fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        Dictionary(_, values) => unpacked(values),
        RunEndEncoded(_, values) => unpacked(values.data_type()),
        other => other,
    }
}

fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// Whether it is nested, and not just a list of scalars.
fn is_json(data_type: &DataType) -> bool {
    let is_record = |data_type: &DataType| matches!(data_type, Struct(_) | Map(..));
    let item = item_of(data_type).map(|item| unpacked(item.data_type()));
    is_record(data_type) || item.is_some_and(|item| is_record(item) || item_of(item).is_some())
}

/// Gives `values` the type `wanted`, unless that would change one of them.
pub fn convert(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let sent = unpacked(values.data_type());
    if values.data_type() != wanted && values.logical_null_count() == values.len() {
        return Ok(new_null_array(wanted, values.len()));
    }
    if is_json(sent) && *wanted == Utf8 {
        return Ok(Arc::new(render::to_text(&cast(values, sent)?)?));
    }
    if let (Some(item), List(wanted)) = (item_of(sent), wanted)
        && !is_json(sent)
    {
        let lists = cast(&cast(values, sent)?, &List(item.clone()))?;
        return convert_items(lists.as_list(), wanted);
    }
    let stored = stored_scalar(sent).filter(|stored| stored == wanted || are_alike(stored, wanted));
    let stored =
        stored.ok_or_else(|| Error::Invalid("they are different kinds of value".into()))?;
    let values = cast(values, &stored)?;
    if stored == *wanted {
        return Ok(values);
    }
    let converted = cast(&values, wanted)?;
    let is_lossless = cast(&converted, &stored).is_ok_and(|back| *back == *values);
    if is_lossless { Ok(converted) } else { Err(Error::Invalid("a value would change".into())) }
}

/// A slice of lists keeps the items of all its neighbours, so those are cut off first.
fn convert_items(lists: &ListArray, wanted: &FieldRef) -> Result<ArrayRef> {
    let (first, end) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
    let items = convert(&lists.values().slice(first, end - first), wanted.data_type())?;
    let offsets = match first {
        0 => lists.offsets().clone(),
        _ => OffsetBuffer::from_lengths(lists.offsets().lengths()),
    };
    Ok(Arc::new(ListArray::try_new(wanted.clone(), offsets, items, lists.nulls().cloned())?))
}

/// Whether a value of one type can mean the same as a value of the other.
fn are_alike(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        // A time without a zone names no instant.
        (Timestamp(_, from), Timestamp(_, to)) => from.is_some() == to.is_some(),
        (Date32 | Date64, Date32 | Date64 | Timestamp(_, None))
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_), Duration(_))
        | (Utf8, Binary) => true,
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// Fails where Arrow's default would give NULL.
fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let values = cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })?;
    if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
        decimals.validate_decimal_precision(decimals.precision())?;
    }
    Ok(values)
}
