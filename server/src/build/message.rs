//! Reads a broker's message of rows without a pass over its texts.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, FieldRef, Schema},
    ipc::{convert::try_schema_from_ipc_buffer, writer::StreamWriter},
};
use bytes::Bytes;
use tamis_common::{Error, Result, ipc};

/// Reads texts as bytes. They are stored alike, and the broker has checked that they are UTF-8.
pub fn decode(message: Bytes) -> Result<Vec<RecordBatch>> {
    let cut_short = || Error::Invalid("a message of rows is cut short".into());
    // A stream opens with a marker, its schema's length and its schema.
    let length = message.get(4..).and_then(|rest| rest.first_chunk()).ok_or_else(cut_short)?;
    let schema_bytes = 8 + u32::from_le_bytes(*length) as usize;
    let opening = message.get(..schema_bytes).ok_or_else(cut_short)?;
    let schema = try_schema_from_ipc_buffer(opening)?;
    let as_bytes = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Binary)),
        _ => field.clone(),
    };
    let schema = Schema::new(schema.fields().iter().map(as_bytes).collect::<Vec<_>>());
    let opening = StreamWriter::try_new(Vec::new(), &schema)?.get_ref().clone();
    ipc::decode_parts([opening.into(), message.slice(schema_bytes..)])
}
