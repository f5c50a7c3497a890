//! Brings the batches of Parquet and Arrow files to the columns of the load.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::{
    array::{Array, ArrayRef, RecordBatch},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, DataType::*, Field, FieldRef, Schema, SchemaRef},
};
use tamis_common::{catalog::widened, render};

use super::{
    columns::{Column, FileColumns},
    text,
};

/// Enough rows to pay for a batch's fixed costs.
pub const MAX_BATCH_ROWS: usize = 8192;

/// The types as tables store them, which a broker passes on without converting. Also, a slice of a
/// view or dictionary array would drag all of the array's strings into its message.
pub fn plain_schema(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(plain_field))))
}

fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(plain(field.data_type())))
}

fn plain(data_type: &DataType) -> DataType {
    match data_type {
        Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary => Binary,
        Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(*digits, *scale),
        Dictionary(_, values) => plain(values),
        RunEndEncoded(_, values) => plain(values.data_type()),
        List(item) => List(plain_field(item)),
        LargeList(item) => LargeList(plain_field(item)),
        FixedSizeList(item, length) => FixedSizeList(plain_field(item), *length),
        Struct(fields) => Struct(fields.iter().map(plain_field).collect()),
        Map(entries, is_sorted) => Map(plain_field(entries), *is_sorted),
        other => other.clone(),
    }
}

/// The type that holds the values of two files' columns, if there is one.
pub fn common_type(first: &DataType, second: &DataType) -> Option<DataType> {
    if first == second {
        return Some(first.clone());
    }
    match (first, second) {
        // The finer unit has the shorter range, and a value outside it fails when it is read.
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) => (zone.is_some()
            == other_zone.is_some())
        .then(|| Timestamp(*unit.max(other_unit), zone.clone())),
        (List(item) | LargeList(item), List(other) | LargeList(other)) => {
            Some(DataType::new_list(common_type(item.data_type(), other.data_type())?, true))
        }
        (Null, other) | (other, Null) => Some(other.clone()),
        (Struct(_) | Map(..), Struct(_) | Map(..)) => Some(Utf8),
        _ => widened(first, second),
    }
}

pub fn conform(
    batch: &RecordBatch,
    rows_before: u64,
    columns: &FileColumns,
) -> Result<RecordBatch> {
    columns.batch(batch.num_rows(), |name, column| {
        let values = batch.column_by_name(name);
        values.map(|values| convert(values, rows_before, column, columns)).transpose()
    })
}

fn convert(
    values: &ArrayRef,
    rows_before: u64,
    column: &Column,
    columns: &FileColumns,
) -> Result<ArrayRef> {
    let (from, to) = (plain(values.data_type()), &column.data_type);
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    let context = || format!("column {:?}", column.name);
    let is_same_bytes =
        (from.is_string() || from.is_binary()) && (to.is_string() || to.is_binary());
    let is_wider = from.is_integer() && to.is_integer() && widened(&from, to).as_ref() == Some(to);
    if from == *to || is_same_bytes || is_wider || (from == Float32 && *to == Float64) {
        return cast_with_options(values, to, &exactly).with_context(context);
    }
    // Arrow's casts round and truncate. The way through text refuses to.
    let texts = render::to_text(values).with_context(context)?;
    text::parse_column(&texts, rows_before, column, columns.options())
}
