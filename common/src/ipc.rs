//! Record batches as complete Arrow IPC streams.

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use bytes::Bytes;

use crate::Result;

pub fn encode(batch: &RecordBatch) -> Result<Bytes> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

/// The batches share the memory of `bytes` wherever it is aligned for them. A stream with only a
/// schema gives one empty batch.
pub fn decode(bytes: Bytes) -> Result<Vec<RecordBatch>> {
    let (mut decoder, mut buffer, mut batches) =
        (StreamDecoder::new(), Buffer::from(bytes), Vec::new());
    while !buffer.is_empty() {
        batches.extend(decoder.decode(&mut buffer)?);
    }
    decoder.finish()?;
    if batches.is_empty() {
        batches.extend(decoder.schema().map(RecordBatch::new_empty));
    }
    Ok(batches)
}
