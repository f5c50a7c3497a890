//! Splits JSON into cells: objects on a line each, one after another, or in one array.
//!
//! Values stay the text that was written, so no number passes through a float.

use std::{borrow::Cow, collections::HashMap, fmt};

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{
    cells::{Cell, Cells, Form, shown},
    chunks::{Chunk, Start, count_lines, end_of_lines, first_line_length},
    survey::check_width,
};
use crate::read::ReadOptions;

#[derive(PartialEq)]
pub enum Json {
    /// Can be cut at any line's end, without parsing.
    Lines,
    Sequence,
    Array,
}

impl Json {
    /// Moves `start`, where `head` begins, past an array's opening bracket.
    pub fn open(head: &str, start: &mut Start) -> Self {
        let text = head.trim_ascii_start();
        if let Some(items) = text.strip_prefix('[') {
            start.advance(&head.as_bytes()[..head.len() - items.len()]);
            return Self::Array;
        }
        let first_line = &text[..first_line_length(text.as_bytes())];
        if serde_json::from_str::<IgnoredAny>(first_line).is_ok() {
            Self::Lines
        } else {
            Self::Sequence
        }
    }

    /// How many leading bytes are whole objects.
    pub fn end_of_rows(&self, bytes: &[u8]) -> usize {
        if *self == Self::Lines {
            return end_of_lines(bytes).unwrap_or(0);
        }
        let mut end = 0;
        loop {
            let start = end + separator_length(&bytes[end..]);
            let mut values =
                serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Ok(_)) => end = start + values.byte_offset(),
                // The chunk's reader will name the fault.
                Some(Err(error)) if !error.is_eof() && end == 0 && bytes[start] != b']' => {
                    return end_of_lines(bytes).unwrap_or(0);
                }
                _ => return end,
            }
        }
    }

    pub fn cells<'a>(&self, chunk: &'a Chunk, options: &ReadOptions) -> Result<Cells<'a>> {
        let mut text = chunk.text()?;
        let is_array_end = *self == Self::Array && chunk.is_last;
        let inner = text.trim_ascii_end().strip_suffix(']').filter(|_| is_array_end);
        text = inner.unwrap_or(text);
        let mut rows = Rows { cells: Cells::default(), keys: HashMap::new(), states: Vec::new() };
        let mut line = chunk.first_line;
        loop {
            let (separator, rest) = text.split_at(separator_length(text.as_bytes()));
            line += count_lines(separator.as_bytes());
            let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<Object>();
            let Some(object) = objects.next() else { break };
            let object = object.map_err(|error| syntax_error(&error, rest, line))?;
            rows.push(object, line, options).map_err(|error| anyhow!("line {line}: {error}"))?;
            let (written, after) = rest.split_at(objects.byte_offset());
            (text, line) = (after, line + count_lines(written.as_bytes()));
        }
        ensure!(!is_array_end || inner.is_some(), "line {line}: the array is never closed");
        Ok(rows.cells)
    }
}

fn separator_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count()
}

/// `text` starts with the row that is wrong, on `line`.
fn syntax_error(error: &serde_json::Error, text: &str, line: u64) -> anyhow::Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let fault = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let near = &fault[fault.floor_char_boundary(error.column().saturating_sub(1))..];
    // Python writes these unless it is told not to.
    let hint = if near.starts_with("NaN") || near.starts_with("Infinity") {
        "; JSON has no NaN or Infinity, so write null or a string"
    } else {
        ""
    };
    anyhow!("line {line}: the row is not a JSON object: {cause}, near {}{hint}", shown(near))
}

struct Rows<'a> {
    cells: Cells<'a>,
    /// The position of each key's column.
    keys: HashMap<Cow<'a, str>, usize>,
    states: Vec<ColumnState>,
}

struct ColumnState {
    is_wanted: bool,
    last_row: Option<usize>,
}

impl<'a> Rows<'a> {
    fn push(&mut self, object: Object<'a>, line: u64, options: &ReadOptions) -> Result<()> {
        let row = self.cells.lines.len();
        self.cells.lines.push(line);
        let mut position = 0;
        for (key, value) in object.0 {
            let key = string(key)?;
            // Rows mostly have their keys in one order.
            if self.cells.columns.get(position).is_none_or(|(name, _)| *name != key) {
                position = self.position_of(key, options)?;
            }
            let (state, (name, column)) =
                (&mut self.states[position], &mut self.cells.columns[position]);
            if state.last_row.replace(row) == Some(row) {
                bail!("the object has the key {name:?} twice");
            }
            if state.is_wanted {
                column.extend(cell(row, value)?);
            }
            position += 1;
        }
        Ok(())
    }

    fn position_of(&mut self, key: Cow<'a, str>, options: &ReadOptions) -> Result<usize> {
        if let Some(position) = self.keys.get(&key) {
            return Ok(*position);
        }
        let position = self.states.len();
        check_width(position + 1)?;
        self.states.push(ColumnState { is_wanted: options.wants(&key), last_row: None });
        self.cells.columns.push((key.to_string(), Vec::new()));
        self.keys.insert(key, position);
        Ok(position)
    }
}

/// The items of a JSON array, as cells whose rows count from `first_row`.
pub fn items(array: &str, first_row: usize) -> Option<Vec<Option<Cell<'_>>>> {
    let values: Vec<&RawValue> = serde_json::from_str(array).ok()?;
    (first_row..).zip(values).map(|(row, value)| cell(row, value).ok()).collect()
}

fn cell(row: usize, value: &RawValue) -> Result<Option<Cell<'_>>> {
    Ok(match value.get().as_bytes() {
        b"null" => None,
        [b'"', ..] => Some(Cell::new(row, Form::String, string(value)?)),
        [b'[' | b'{', ..] => Some(Cell::new(row, Form::Nested, value.get())),
        _ => Some(Cell::new(row, Form::Literal, value.get())),
    })
}

fn string(value: &RawValue) -> Result<Cow<'_, str>> {
    let quoted = value.get();
    if !quoted.contains('\\') {
        return Ok(quoted[1..quoted.len() - 1].into());
    }
    let unescaped = serde_json::from_str::<String>(quoted);
    Ok(unescaped
        .map_err(|_| anyhow!("{} has an escape that is no character", shown(quoted)))?
        .into())
}

/// The keys and values of an object, in order and with any repeats, which a map would lose.
struct Object<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut entries: M) -> Result<Self, M::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
