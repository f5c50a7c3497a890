//! What the log says of a segment file.

use serde::{Deserialize, Serialize};
use tamis_vector::{Kind, Scalar, Zone};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    pub name: String,
    pub rows: u64,
    pub segments: u64,
    pub bytes: u64,
}

/// A file that waits for its commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct NewFile {
    pub file: FileEntry,
    pub bounds: Vec<Bounds>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NumberedFile {
    /// Never given to another file of the table.
    pub number: u32,
    pub file: FileEntry,
    /// One for each column that the file has, which are the table's first.
    pub bounds: Box<[Bounds]>,
}

/// The least and greatest value of a column in a file, and whether it has a NULL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bounds {
    Words(i64, i64, bool),
    Texts(Latin1, Latin1, bool),
    /// No value, but some NULL.
    Nulls,
    /// Neither, as where every list is empty.
    Empty,
}

/// Any bytes as a JSON string, one character for each: a shortened bound need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Latin1(Box<[u8]>);

impl From<String> for Latin1 {
    fn from(text: String) -> Self {
        Self(text.chars().map(|letter| letter as u8).collect())
    }
}

impl From<Latin1> for String {
    fn from(bytes: Latin1) -> Self {
        bytes.0.into_iter().map(char::from).collect()
    }
}

impl From<Zone<'_>> for Bounds {
    fn from((range, has_nulls): Zone<'_>) -> Self {
        match range {
            Some((Scalar::Word(min), Scalar::Word(max))) => Self::Words(min, max, has_nulls),
            Some((Scalar::Text(min), Scalar::Text(max))) => {
                Self::Texts(Latin1(min.into()), Latin1(max.into()), has_nulls)
            }
            _ if has_nulls => Self::Nulls,
            _ => Self::Empty,
        }
    }
}

impl NumberedFile {
    /// A column that the file lacks is all NULL.
    pub fn zone(&self, column: usize) -> Zone<'_> {
        match self.bounds.get(column) {
            Some(&Bounds::Words(min, max, has_nulls)) => {
                (Some((Scalar::Word(min), Scalar::Word(max))), has_nulls)
            }
            Some(Bounds::Texts(min, max, has_nulls)) => {
                (Some((Scalar::Text(&min.0), Scalar::Text(&max.0))), *has_nulls)
            }
            Some(Bounds::Empty) => (None, false),
            Some(Bounds::Nulls) | None => (None, true),
        }
    }

    /// Whether it can belong to a table whose columns have these kinds.
    pub fn suits(&self, kinds: &[Kind]) -> bool {
        let suits = |(bounds, &kind): (&Bounds, &Kind)| match bounds {
            Bounds::Words(..) => kind == Kind::Words,
            Bounds::Texts(..) => kind == Kind::Texts,
            Bounds::Nulls | Bounds::Empty => true,
        };
        self.bounds.len() <= kinds.len() && self.bounds.iter().zip(kinds).all(suits)
    }
}
