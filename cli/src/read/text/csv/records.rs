//! Splits text into records and fields.
//!
//! The csv crate, on which Arrow's reader is also built, cannot serve here. It does not tell `""`
//! from an empty field, passes over blank lines, and takes a stray quote as the start of a field
//! that swallows the following rows. It also copies every field.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use memchr::{memchr, memchr3};

use crate::read::{
    ReadOptions,
    text::chunks::{count_lines, end_of_lines, first_line_length},
};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
    /// Whether spaces around a field are no part of it.
    pub trims: bool,
}

impl Dialect {
    /// For a first look, before it is known whether the file is padded.
    pub fn trimming(delimiter: u8, options: &ReadOptions) -> Self {
        Self { delimiter, has_quotes: !options.no_quotes, trims: true }
    }

    /// How many leading bytes are whole records.
    pub fn end_of_rows(self, bytes: &[u8]) -> usize {
        let (mut end, mut unquoted_from, mut position) = (0, 0, 0);
        let mut take_lines = |from, to| {
            end = end_of_lines(&bytes[from..to]).map_or(end, |length| from + length);
        };
        while self.has_quotes
            && let Some(offset) = memchr(b'"', &bytes[position..])
        {
            let quote = position + offset;
            position = quote + 1;
            let before = bytes[..quote].iter().rfind(|byte| !self.is_padding(**byte));
            if before.is_none_or(|byte| self.ends_field(*byte)) {
                take_lines(unquoted_from, position);
                position = closing_quote(bytes, position).map_or(bytes.len(), |quote| quote + 1);
                unquoted_from = position;
            }
        }
        take_lines(unquoted_from, bytes.len());
        end
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    fn is_padding(self, byte: u8) -> bool {
        self.trims && matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }
}

/// The end of the quoted text that starts at `position`, in which a quote is written as two.
fn closing_quote(bytes: &[u8], mut position: usize) -> Option<usize> {
    loop {
        let quote = position + memchr(b'"', &bytes[position..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        position = quote + 2;
    }
}

pub struct Field<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(&self) -> bool {
        !self.is_quoted && self.text.trim_ascii().is_empty()
    }
}

pub struct Records<'a> {
    text: &'a str,
    dialect: Dialect,
    /// Where the next record starts.
    pub position: usize,
    line: u64,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, first_line: u64, dialect: Dialect) -> Self {
        Self { text, dialect, position: 0, line: first_line }
    }

    /// Reads the next record, if there is one, and returns its line. A blank line has one field.
    pub fn next(&mut self, fields: &mut Vec<Field<'a>>) -> Result<Option<u64>> {
        let (bytes, line) = (self.text.as_bytes(), self.line);
        fields.clear();
        if self.position == bytes.len() {
            return Ok(None);
        }
        loop {
            self.skip_padding();
            let is_quoted = self.dialect.has_quotes && bytes.get(self.position) == Some(&b'"');
            let text = if is_quoted { self.quoted()? } else { self.bare().into() };
            fields.push(Field { text, is_quoted });
            if bytes.get(self.position) != Some(&self.dialect.delimiter) {
                self.position += first_line_length(&bytes[self.position..]);
                self.line += 1;
                return Ok(Some(line));
            }
            self.position += 1;
        }
    }

    fn bare(&mut self) -> &'a str {
        let rest = &self.text[self.position..];
        let length = rest.bytes().position(|byte| self.dialect.ends_field(byte));
        let text = &rest[..length.unwrap_or(rest.len())];
        self.position += text.len();
        if self.dialect.trims { text.trim_ascii_end() } else { text }
    }

    fn quoted(&mut self) -> Result<Cow<'a, str>> {
        let (bytes, line) = (self.text.as_bytes(), self.line);
        let end = closing_quote(bytes, self.position + 1).with_context(|| {
            format!("line {line}: a quote is never closed; if quotes are text, pass --no-quotes")
        })?;
        let text = &self.text[self.position + 1..end];
        self.position = end + 1;
        while bytes
            .get(self.position)
            .is_some_and(|byte| *byte == b' ' && *byte != self.dialect.delimiter)
        {
            self.position += 1;
        }
        self.skip_padding();
        if bytes.get(self.position).is_some_and(|byte| !self.dialect.ends_field(*byte)) {
            bail!(
                "line {line}: a quoted field goes on after its closing quote; write a quote inside \
                 a field as two, or pass --no-quotes or another --delimiter"
            );
        }
        if memchr3(b'"', b'\n', b'\r', text.as_bytes()).is_none() {
            return Ok(text.into());
        }
        self.line += count_lines(text.as_bytes());
        Ok(text.replace("\"\"", "\"").into())
    }

    fn skip_padding(&mut self) {
        let rest = &self.text.as_bytes()[self.position..];
        self.position += rest.iter().take_while(|byte| self.dialect.is_padding(**byte)).count();
    }
}
