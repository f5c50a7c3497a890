//! Reads a load's Arrow IPC stream a batch at a time. Compression can multiply a batch's size by any
//! factor, so memory for what it declares is reserved before it is unpacked.

use std::collections::HashMap;

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    ipc::{Message, reader::StreamDecoder, root_as_message},
};
use bytes::Bytes;
use tamis_aggregate::Reservation;
use tamis_common::{Allowance, Error, Result, rpc};

/// Starts each frame of a stream, except in those from before Arrow 0.15.
pub const MARKER: [u8; 4] = [0xff; 4];
/// The length of a frame's header. Zero ends the stream.
const NO_HEADER: [u8; 4] = [0; 4];

pub struct Unpacker {
    rest: Bytes,
    decoder: StreamDecoder,
    batches: usize,
    /// By id. The decoder keeps them.
    dictionary_bytes: HashMap<i64, usize>,
    memory: Reservation,
    /// Half of the broker's memory, since the rows also need room on their way to files.
    most_bytes: usize,
}

impl Unpacker {
    pub fn new(stream: Bytes, allowance: &Allowance) -> Self {
        Self {
            rest: stream,
            decoder: StreamDecoder::new(),
            batches: 0,
            dictionary_bytes: HashMap::new(),
            memory: Reservation::new(&allowance.budget),
            most_bytes: allowance.budget.pool.limit_bytes() / 2,
        }
    }

    /// Gives up the memory of the batch before. A stream with only a schema gives one empty batch.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while !self.is_at_end() {
            let mut frame = self.reserve_frame()?;
            if let Some(batch) = self.decoder.decode(&mut frame)? {
                self.batches += 1;
                return Ok(Some(batch));
            }
        }
        if self.batches > 0 {
            return Ok(None);
        }
        self.batches += 1;
        let schema =
            self.decoder.schema().ok_or_else(|| Error::Invalid("it has no schema".into()))?;
        Ok(Some(RecordBatch::new_empty(schema)))
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty() || without_marker(&self.rest) == NO_HEADER
    }

    fn reserve_frame(&mut self) -> Result<Buffer> {
        let (header, body, after) = split_frame(&self.rest)
            .ok_or_else(|| Error::Invalid("a frame is malformed or cut short".into()))?;
        let mut bytes = unpacked_bytes(header, body)?;
        if let Some(dictionary) = header.header_as_dictionary_batch() {
            let held = self.dictionary_bytes.entry(dictionary.id()).or_default();
            *held = std::mem::take(&mut bytes) + if dictionary.isDelta() { *held } else { 0 };
        }
        bytes += self.dictionary_bytes.values().sum::<usize>();
        if bytes > self.most_bytes {
            return Err(too_large(bytes, self.most_bytes));
        }
        self.memory.resize(bytes).map_err(|_| {
            Error::Overloaded(format!(
                "the broker lacks {bytes} bytes to unpack a compressed batch"
            ))
        })?;
        let frame_bytes = self.rest.len() - after.len();
        Ok(self.rest.split_to(frame_bytes).into())
    }
}

fn without_marker(stream: &[u8]) -> &[u8] {
    stream.strip_prefix(&MARKER).unwrap_or(stream)
}

/// The first frame's header and body, and what follows them.
fn split_frame(stream: &[u8]) -> Option<(Message<'_>, &[u8], &[u8])> {
    let (length, rest) = without_marker(stream).split_first_chunk()?;
    let (header, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let header = root_as_message(header).ok()?;
    let (body, rest) = rest.split_at_checked(header.bodyLength().try_into().ok()?)?;
    Some((header, body, rest))
}

/// What a frame's compressed buffers declare, which Arrow holds them to. Fails if that is more than
/// a message could have carried without compression.
pub fn unpacked_bytes(header: Message<'_>, body: &[u8]) -> Result<usize> {
    let batch =
        header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
    let buffers = batch.filter(|batch| batch.compression().is_some()).and_then(|it| it.buffers());
    let declared = |buffer: &arrow::ipc::Buffer| {
        let start = body.get(usize::try_from(buffer.offset()).ok()?..)?;
        let length = start.first_chunk().filter(|_| buffer.length() > 0)?;
        usize::try_from(i64::from_le_bytes(*length)).ok()
    };
    let bytes = buffers.into_iter().flatten().filter_map(declared).fold(0, usize::saturating_add);
    if bytes > rpc::MAX_MESSAGE_BYTES {
        return Err(too_large(bytes, rpc::MAX_MESSAGE_BYTES));
    }
    Ok(bytes)
}

fn too_large(bytes: usize, most_bytes: usize) -> Error {
    Error::TooLarge(format!(
        "a compressed batch unpacks to {bytes} bytes, and the limit is {most_bytes}: send smaller batches"
    ))
}
