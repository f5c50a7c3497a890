//! Arrow columns as rows of `Value`s.

use arrow::{
    array::{Array, ArrowPrimitiveType, AsArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Float64Type, Int64Type, UInt64Type},
    util::display::{ArrayFormatter, FormatOptions},
};
use bytes::Bytes;
use tamis_common::Result;
use tamis_proto::v1::{Row, Value, ValueList, value::Kind};

pub(super) fn of(batch: &RecordBatch) -> Result<Vec<Row>> {
    let new_row = |_| Row { values: Vec::with_capacity(batch.num_columns()) };
    let mut rows: Vec<_> = (0..batch.num_rows()).map(new_row).collect();
    for column in batch.columns() {
        rows.iter_mut().zip(values(column)?).for_each(|(row, value)| row.values.push(value));
    }
    Ok(rows)
}

pub fn values(array: &dyn Array) -> Result<Vec<Value>> {
    let text = |text: &str| Kind::Text(text.to_owned());
    let binary = |bytes: &[u8]| Kind::Binary(Bytes::copy_from_slice(bytes));
    Ok(match array.data_type() {
        DataType::Boolean => each(array.as_boolean(), Kind::Bool),
        signed if signed.is_signed_integer() => widened::<Int64Type>(array, Kind::Int)?,
        unsigned if unsigned.is_unsigned_integer() => widened::<UInt64Type>(array, Kind::Uint)?,
        float if float.is_floating() => widened::<Float64Type>(array, Kind::Float)?,
        DataType::Utf8 => each(array.as_string::<i32>(), text),
        DataType::LargeUtf8 => each(array.as_string::<i64>(), text),
        DataType::Utf8View => each(array.as_string_view(), text),
        DataType::Binary => each(array.as_binary::<i32>(), binary),
        DataType::LargeBinary => each(array.as_binary::<i64>(), binary),
        DataType::BinaryView => each(array.as_binary_view(), binary),
        DataType::FixedSizeBinary(_) => each(array.as_fixed_size_binary(), binary),
        DataType::Dictionary(_, value_type) => values(&cast(array, value_type)?)?,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let lists = cast(array, &DataType::LargeList(item.clone()))?;
            let lists = lists.as_list::<i64>().iter();
            let lists = lists.map(|list| list.map(|list| values(&list)).transpose());
            each(lists.collect::<Result<Vec<_>>>()?, |values| Kind::List(ValueList { values }))
        }
        _ => each(spelled(array)?, Kind::Text),
    })
}

fn each<T>(items: impl IntoIterator<Item = Option<T>>, kind: impl Fn(T) -> Kind) -> Vec<Value> {
    let value = |item: Option<T>| Value { kind: Some(item.map_or(Kind::Null(true), &kind)) };
    items.into_iter().map(value).collect()
}

fn widened<T: ArrowPrimitiveType>(
    array: &dyn Array,
    kind: impl Fn(T::Native) -> Kind,
) -> Result<Vec<Value>> {
    Ok(match array.as_primitive_opt::<T>() {
        Some(wide) => each(wide, kind),
        None => each(cast(array, &T::DATA_TYPE)?.as_primitive::<T>(), kind),
    })
}

fn spelled(array: &dyn Array) -> Result<Vec<Option<String>>> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))?;
    let nulls = array.logical_nulls();
    let spell = |row| {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| formatter.value(row).try_to_string()).transpose()
    };
    Ok((0..array.len()).map(spell).collect::<Result<_, _>>()?)
}
