//! Record batches as complete Arrow IPC streams.

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use bytes::Bytes;

use crate::Result;

pub fn encode(batch: &RecordBatch) -> Result<Bytes> {
    /// Room for a column's field, lengths and padding.
    const COLUMN_BYTES: usize = 512;
    let overhead_bytes = (batch.num_columns() + 1) * (COLUMN_BYTES + batch.num_rows() / 8);
    let expected_bytes = tamis_aggregate::batch_bytes(batch)? + overhead_bytes;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(expected_bytes), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

/// The batches share the memory of `bytes` wherever it is aligned for them. A stream with only a
/// schema gives one empty batch.
pub fn decode(bytes: Bytes) -> Result<Vec<RecordBatch>> {
    decode_parts([bytes])
}

/// Like [`decode`] of the parts put end to end.
pub fn decode_parts(parts: impl IntoIterator<Item = Bytes>) -> Result<Vec<RecordBatch>> {
    let (mut decoder, mut batches) = (StreamDecoder::new(), Vec::new());
    for mut buffer in parts.into_iter().map(Buffer::from) {
        while !buffer.is_empty() {
            batches.extend(decoder.decode(&mut buffer)?);
        }
    }
    decoder.finish()?;
    if batches.is_empty() {
        batches.extend(decoder.schema().map(RecordBatch::new_empty));
    }
    Ok(batches)
}
