//! Cuts a file into records and knows the line of each.
//!
//! Arrow's reader counts records instead of lines, and takes a stray quote as the start of a field
//! that swallows the following rows. So it is only given records that have been checked here.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use memchr::{memchr, memchr2};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Keeps an unclosed quote from pulling a whole file into memory.
const MAX_RECORD_BYTES: usize = 64 << 20;
/// Large enough that system calls cost little beside parsing.
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Dialect {
    /// Separated by commas, or by tabs or semicolons if the header has those and no comma.
    Csv,
    Tsv,
}

impl Dialect {
    fn delimiter(self, header: &[u8]) -> u8 {
        let is_unquoted = |delimiter: &u8| {
            header.split(|&byte| byte == b'"').step_by(2).any(|text| text.contains(delimiter))
        };
        match self {
            Self::Csv => b",\t;".iter().copied().find(is_unquoted).unwrap_or(b','),
            Self::Tsv => b'\t',
        }
    }
}

pub struct Records<R> {
    input: BufReader<R>,
    dialect: Dialect,
    /// Set by the first record.
    delimiter: Option<u8>,
    record: Vec<u8>,
    first_line: u64,
    lines_read: u64,
}

impl<R: Read> Records<R> {
    pub fn new(input: R, dialect: Dialect) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        Self { input, dialect, delimiter: None, record: Vec::new(), first_line: 0, lines_read: 0 }
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter.unwrap_or_else(|| self.dialect.delimiter(&self.record))
    }

    /// The current record: valid UTF-8, with its line ending.
    pub fn bytes(&self) -> &[u8] {
        &self.record
    }

    /// The line on which the current record starts.
    pub fn line(&self) -> u64 {
        self.first_line
    }

    /// Moves to the next record, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        if !self.start_record()? {
            return Ok(false);
        }
        let (line, delimiter) = (self.first_line, self.delimiter());
        self.delimiter = Some(delimiter);
        let mut checked = 0;
        while let Some(offset) = memchr(b'"', &self.record[checked..]) {
            let quote = checked + offset;
            let opens_field = quote == 0 || self.record[quote - 1] == delimiter;
            checked = if opens_field { self.close_quote(quote + 1, delimiter)? } else { quote + 1 };
        }
        ensure!(str::from_utf8(&self.record).is_ok(), "line {line}: the text is not UTF-8");
        Ok(true)
    }

    /// Reads the next line that is not blank, if there is one.
    fn start_record(&mut self) -> Result<bool> {
        if self.lines_read == 0 && self.input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            self.input.consume(BYTE_ORDER_MARK.len());
        }
        loop {
            self.record.clear();
            self.first_line = self.lines_read + 1;
            if !self.append_line()? {
                return Ok(false);
            }
            if !matches!(self.record[0], b'\r' | b'\n') {
                return Ok(true);
            }
        }
    }

    /// Reads to the end of the quoted field whose text starts at `position`, and returns that end.
    fn close_quote(&mut self, mut position: usize, delimiter: u8) -> Result<usize> {
        let line = self.lines_read;
        loop {
            let Some(offset) = memchr(b'"', &self.record[position..]) else {
                position = self.record.len();
                ensure!(self.append_line()?, "line {line}: a quote is never closed");
                continue;
            };
            position += offset + 1;
            match self.record[position] {
                b'"' => position += 1,
                next if [delimiter, b'\r', b'\n'].contains(&next) => return Ok(position),
                _ => bail!(
                    "line {line}: a quoted field goes on after its closing quote; \
                     write a quote inside a field as two"
                ),
            }
        }
    }

    /// Adds a line to the record, if there is one. It always has an ending: LF, CRLF or CR.
    fn append_line(&mut self) -> Result<bool> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                self.record.push(b'\n');
                break;
            }
            let ending = memchr2(b'\n', b'\r', buffer);
            let length = ending.map_or(buffer.len(), |ending| ending + 1);
            self.record.extend_from_slice(&buffer[..length]);
            self.input.consume(length);
            ensure!(
                self.record.len() <= MAX_RECORD_BYTES,
                "line {}: the row is longer than {} MiB; is a quote never closed?",
                self.first_line,
                MAX_RECORD_BYTES >> 20
            );
            if ending.is_some() {
                break;
            }
        }
        if self.record.ends_with(b"\r") && self.input.fill_buf()?.starts_with(b"\n") {
            self.record.push(b'\n');
            self.input.consume(1);
        }
        self.lines_read += 1;
        Ok(true)
    }
}
