//! Cuts rows into the messages that servers get. A piece is measured before it is converted,
//! since unpacking a dictionary can multiply its size by any factor.

use arrow::{
    array::{Array, AsArray, OffsetSizeTrait, RecordBatch},
    datatypes::{DataType::*, SchemaRef},
};
use bytes::Bytes;
use tamis_common::{Result, ipc};

use super::columns;

/// Stays in a core's cache while it is converted and copied, and is done in a few milliseconds.
const PIECE_BYTES: usize = 2 << 20;
/// What a server holds for a value apart from its text: a word, or an offset.
const VALUE_BYTES: usize = 8;

pub struct Piece {
    pub message: Bytes,
    pub rows: usize,
}

impl Piece {
    /// As many of the first rows of `batch` as make a piece, with the types of `schema`.
    pub fn first_of(batch: &RecordBatch, schema: SchemaRef) -> Result<Self> {
        let most_rows = (PIECE_BYTES / VALUE_BYTES / batch.num_columns()).max(1);
        let mut batch = batch.slice(0, batch.num_rows().min(most_rows));
        while batch.num_rows() > 1 && size_bytes(&batch) > PIECE_BYTES {
            batch = batch.slice(0, batch.num_rows() / 2);
        }
        let columns = (batch.columns().iter().zip(schema.fields()))
            .map(|(values, column)| columns::convert(values, column))
            .collect::<Result<_>>()?;
        let message = ipc::encode(&RecordBatch::try_new(schema, columns)?)?;
        // The encoder's buffer has grown to as much as twice what it holds, and a piece is kept.
        Ok(Self { message: Bytes::copy_from_slice(&message), rows: batch.num_rows() })
    }
}

fn size_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.len() * VALUE_BYTES + text_bytes(column)).sum()
}

/// The length of all values together, once they are unpacked.
fn text_bytes(array: &dyn Array) -> usize {
    let (length, rows) = (lengths(array), 0..array.len());
    match array.data_type() {
        Utf8 => span(array.as_string::<i32>().value_offsets()),
        other if other.is_primitive() => 0,
        _ => rows.map(length).sum(),
    }
}

fn span<T: OffsetSizeTrait>(offsets: &[T]) -> usize {
    offsets[offsets.len() - 1].as_usize() - offsets[0].as_usize()
}

/// The length of the value in a row.
fn lengths(array: &dyn Array) -> Box<dyn Fn(usize) -> usize + '_> {
    fn between<T: OffsetSizeTrait>(offsets: &[T]) -> Box<dyn Fn(usize) -> usize + '_> {
        Box::new(|row| span(&offsets[row..row + 2]))
    }
    fn viewed(views: &[u128]) -> Box<dyn Fn(usize) -> usize + '_> {
        Box::new(|row| views[row] as u32 as usize)
    }
    match array.data_type() {
        Utf8 => between(array.as_string::<i32>().value_offsets()),
        LargeUtf8 => between(array.as_string::<i64>().value_offsets()),
        Binary => between(array.as_binary::<i32>().value_offsets()),
        LargeBinary => between(array.as_binary::<i64>().value_offsets()),
        Utf8View => viewed(array.as_string_view().views()),
        BinaryView => viewed(array.as_binary_view().views()),
        FixedSizeBinary(_) => {
            Box::new(|_| array.as_fixed_size_binary().value_data().len() / array.len())
        }
        Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let dictionary = array.as_any_dictionary();
            let (keys, length) = (dictionary.normalized_keys(), lengths(dictionary.values()));
            Box::new(move |row| length(keys[row]))
        }
        _ => Box::new(|_| 0),
    }
}
