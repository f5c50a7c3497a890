//! Record batches as `FlightData`, in both directions.

use std::{panic::AssertUnwindSafe, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef},
    ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions},
};
use arrow_flight::{
    FlightData, FlightDescriptor, IpcMessage, SchemaAsIpc,
    decode::{DecodedPayload, FlightDataDecoder},
    error::FlightError,
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::ready, stream, stream::BoxStream};
use tamis_common::{Error, Result};
use tonic::Streaming;

use crate::api::{
    encode::{self, Wire},
    replies::{MAX_STREAMED_BYTES, MESSAGE_WEIGHT},
    running::Running,
};

/// The first has no rows, and brings the schema.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone, Copy)]
pub struct FlightWire;

impl Wire for FlightWire {
    type Message = FlightData;

    fn schema(self, planned: &SchemaRef) -> SchemaRef {
        portable(planned)
    }

    fn encode(self, batch: &RecordBatch) -> Result<FlightData> {
        let (_no_dictionaries, rows) = IpcDataGenerator::default().encode(
            batch,
            &mut DictionaryTracker::new(false),
            &IpcWriteOptions::default(),
            &mut IpcWriteContext::default(),
        )?;
        Ok(rows.into())
    }

    fn begin(self, running: &mut Running, messages: &mut Vec<FlightData>) {
        messages.insert(0, schema_message(&portable(running.schema())));
    }
}

/// The messages of a result that is already in memory.
pub fn whole(batch: RecordBatch) -> Result<Vec<FlightData>> {
    let schema = batch.schema();
    let mut messages = vec![schema_message(&schema)];
    for (piece, _) in encode::cut(batch, FlightWire, MESSAGE_WEIGHT) {
        messages.extend(encode::messages(&schema, vec![piece], FlightWire, MAX_STREAMED_BYTES)?);
    }
    Ok(messages)
}

fn schema_message(schema: &Schema) -> FlightData {
    SchemaAsIpc::new(schema, &IpcWriteOptions::default()).into()
}

pub fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0)
}

/// Without views, which the JDBC driver cannot read, or dictionaries, which tie messages together.
pub fn portable(schema: &SchemaRef) -> SchemaRef {
    let fields: Fields = schema.fields().iter().map(portable_field).collect();
    if fields == *schema.fields() { schema.clone() } else { Arc::new(Schema::new(fields)) }
}

fn portable_field(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(portable_type(field.data_type())))
}

pub fn portable_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8View => Utf8,
        BinaryView => Binary,
        Dictionary(_, values) => portable_type(values),
        List(item) | ListView(item) => List(portable_field(item)),
        LargeList(item) | LargeListView(item) => LargeList(portable_field(item)),
        FixedSizeList(item, length) => FixedSizeList(portable_field(item), *length),
        Struct(fields) => Struct(fields.iter().map(portable_field).collect()),
        Map(entry, is_sorted) => Map(portable_field(entry), *is_sorted),
        other => other.clone(),
    }
}

/// Refuses a compressed batch that would unpack to more than a message may hold.
fn within_limit(message: FlightData) -> Result<FlightData, tonic::Status> {
    // The decoder reports a header that is malformed.
    if let Ok(header) = arrow::ipc::root_as_message(&message.data_header) {
        crate::load::unpacked_bytes(header, &message.data_body)?;
    }
    Ok(message)
}

/// Splits an upload into what it is for and its rows.
pub async fn receive(mut upload: Streaming<FlightData>) -> Result<(FlightDescriptor, Batches)> {
    let mut first = upload.message().await?.unwrap_or_default();
    let descriptor = first.flight_descriptor.take().ok_or_else(|| {
        Error::Invalid("the upload is empty, or does not start with a command".into())
    })?;
    let messages = stream::iter([Ok(first)]).chain(upload);
    let messages =
        messages.and_then(|message| ready(within_limit(message))).map_err(FlightError::from);
    let messages = messages.try_filter(|message| ready(!message.data_header.is_empty()));
    let malformed = |cause: &str| Error::Invalid(format!("the upload is not valid Arrow: {cause}"));
    // Arrow's reader panics on some lengths that do not fit their message.
    let decoded = AssertUnwindSafe(FlightDataDecoder::new(messages)).catch_unwind();
    let batches = decoded.filter_map(move |decoded| {
        ready(match decoded.map(|decoded| decoded.map(|decoded| decoded.payload)) {
            Ok(Ok(DecodedPayload::Schema(schema))) => Some(Ok(RecordBatch::new_empty(schema))),
            Ok(Ok(DecodedPayload::RecordBatch(batch))) => Some(Ok(batch)),
            Ok(Ok(DecodedPayload::None)) => None,
            Ok(Err(FlightError::Tonic(status))) => Some(Err((*status).into())),
            Ok(Err(error)) => Some(Err(malformed(&error.to_string()))),
            Err(_) => Some(Err(malformed("a length is out of bounds"))),
        })
    });
    Ok((descriptor, batches.boxed()))
}
