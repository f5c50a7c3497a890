//! Cuts text into chunks of whole rows, and knows the line on which each starts.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};
use memchr::{memchr_iter, memchr2, memrchr};

use crate::read::{file::HEAD_BYTES, producer::Emit};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Pays for a hand-over to a thread and for a message, while its cells stay within a few megabytes.
pub const CHUNK_BYTES: usize = 2 << 20;
/// Keeps an unclosed quote from pulling a whole file into memory.
const MAX_ROW_BYTES: usize = 64 << 20;

pub struct Chunk {
    bytes: Vec<u8>,
    pub first_line: u64,
    pub is_last: bool,
}

impl Chunk {
    pub fn text(&self) -> Result<&str> {
        decode(&self.bytes, self.first_line)
    }
}

/// A position in a file.
#[derive(Clone, Copy)]
pub struct Start {
    pub offset: usize,
    pub line: u64,
}

impl Start {
    /// Past a byte-order mark and some lines.
    pub fn of(head: &[u8], skipped_lines: usize) -> Self {
        let offset = if head.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let mut start = Self { offset, line: 1 };
        for _ in 0..skipped_lines.min(head.len()) {
            let rest = &head[start.offset..];
            start.advance(&rest[..first_line_length(rest)]);
        }
        start
    }

    pub fn advance(&mut self, over: &[u8]) {
        self.offset += over.len();
        self.line += count_lines(over);
    }
}

/// The head of a file from `start` on, without a last character that is cut in two.
pub fn head_text(head: &[u8], start: Start) -> Result<&str> {
    let is_whole_file = head.len() < HEAD_BYTES;
    ensure!(
        is_whole_file || start.offset < head.len(),
        "--skip-rows can pass over at most {} MiB",
        HEAD_BYTES >> 20
    );
    let last_ascii = || head.iter().rposition(u8::is_ascii).unwrap_or(0).max(start.offset);
    let head = &head[start.offset..if is_whole_file { head.len() } else { last_ascii() }];
    // In UTF-16, ASCII is valid UTF-8 with a zero beside each character.
    if head.iter().take(2).any(|byte| *byte == 0) {
        return not_utf8(start.line);
    }
    decode(head, start.line)
}

fn decode(bytes: &[u8], first_line: u64) -> Result<&str> {
    str::from_utf8(bytes)
        .or_else(|error| not_utf8(first_line + count_lines(&bytes[..error.valid_up_to()])))
}

fn not_utf8<T>(line: u64) -> Result<T> {
    bail!(
        "line {line}: the text is not UTF-8; save it as UTF-8, or convert it, \
         as with `iconv -f WINDOWS-1252 -t UTF-8` or `iconv -f UTF-16 -t UTF-8`"
    )
}

/// Makes at least one chunk. `end_of_rows` tells how many leading bytes are whole rows.
pub fn cut(
    mut input: impl Read,
    start: Start,
    end_of_rows: impl Fn(&[u8]) -> usize,
    emit: Emit<Chunk>,
) -> Result<()> {
    io::copy(&mut input.by_ref().take(start.offset as u64), &mut io::sink())?;
    let (mut bytes, mut first_line) = (Vec::new(), start.line);
    loop {
        // Doubling keeps a long row from being searched many times.
        let wanted = CHUNK_BYTES.max(bytes.len());
        bytes.reserve(wanted);
        if input.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted {
            return emit(Chunk { bytes, first_line, is_last: true });
        }
        let end = end_of_rows(&bytes);
        if end > 0 {
            let (rest, lines) = (bytes.split_off(end), count_lines(&bytes));
            emit(Chunk { bytes, first_line, is_last: false })?;
            (bytes, first_line) = (rest, first_line + lines);
        }
        ensure!(
            bytes.len() < MAX_ROW_BYTES,
            "line {first_line}: the row is longer than {} MiB; is a quote never closed?",
            MAX_ROW_BYTES >> 20
        );
    }
}

/// Lines end with LF, CRLF or CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// With its ending.
pub fn first_line_length(bytes: &[u8]) -> usize {
    memchr2(b'\n', b'\r', bytes)
        .map_or(bytes.len(), |end| end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// How many leading bytes are whole lines. A CR at the very end may be half of an ending.
pub fn end_of_lines(bytes: &[u8]) -> Option<usize> {
    let last_return = || memrchr(b'\r', bytes.split_last()?.1);
    memrchr(b'\n', bytes).or_else(last_return).map(|ending| ending + 1)
}

/// As `cut`, but the last chunk is joined to the one before, so that it holds the file's last rows.
pub fn cut_with_long_tail(
    input: impl Read,
    start: Start,
    end_of_rows: impl Fn(&[u8]) -> usize,
    emit: Emit<Chunk>,
) -> Result<()> {
    let mut held: Option<Chunk> = None;
    cut(input, start, end_of_rows, &mut |mut chunk| {
        if !chunk.is_last {
            return held.replace(chunk).map_or(Ok(()), &mut *emit);
        }
        if let Some(mut before) = held.take() {
            before.bytes.append(&mut chunk.bytes);
            chunk = Chunk { is_last: true, ..before };
        }
        emit(chunk)
    })
}
