//! One commit of a table's log: a line of JSON that carries its own checksum.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use tamis_vector::{Kind, Scalar, Zone, hash};

use crate::{Error, Result};

/// 0 until the format is frozen.
const FORMAT: u32 = 0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub table_id: String,
    /// The position in the log, from 0.
    pub number: u64,
    /// Random, so that no two writers ever write the same bytes.
    pub writer: String,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    /// The first commit. It fixes the id, so that racing first loads write to one directory.
    Claim,
    /// Makes the next version. The first load has the columns.
    Load {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        columns: Vec<Column>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request_id: Option<String>,
        files: Vec<NewFile>,
    },
    /// No later load may name these files, so they can be deleted.
    Condemn { files: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    pub name: String,
    pub rows: u64,
    pub segments: u64,
    pub bytes: u64,
}

/// A file as its commit describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewFile {
    pub file: FileEntry,
    /// One for each column.
    pub bounds: Vec<Bounds>,
}

/// The least and greatest value of a column in a file. It has neither if all its rows are NULL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    words: Option<[i64; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    texts: Option<[Latin1; 2]>,
    nulls: bool,
}

/// Any bytes as a JSON string, one character for each: a shortened bound need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Latin1(Vec<u8>);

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
    fn from((range, nulls): Zone<'_>) -> Self {
        let (words, texts) = match range {
            Some((Scalar::Word(min), Scalar::Word(max))) => (Some([min, max]), None),
            Some((Scalar::Text(min), Scalar::Text(max))) => {
                (None, Some([min, max].map(|text| Latin1(text.to_vec()))))
            }
            _ => (None, None),
        };
        Self { words, texts, nulls }
    }
}

impl Bounds {
    pub(super) fn zone(&self) -> Zone<'_> {
        let words = self.words.map(|[min, max]| (Scalar::Word(min), Scalar::Word(max)));
        let texts =
            self.texts.as_ref().map(|[min, max]| (Scalar::Text(&min.0), Scalar::Text(&max.0)));
        (words.or(texts), self.nulls)
    }

    pub(super) fn suits(&self, kind: Kind) -> bool {
        match kind {
            Kind::Words => self.texts.is_none(),
            Kind::Texts => self.words.is_none(),
        }
    }
}

impl Column {
    pub fn all_of(schema: &Schema) -> Vec<Self> {
        let column = |field: &Arc<Field>| Self {
            name: field.name().clone(),
            data_type: field.data_type().to_string(),
        };
        schema.fields().iter().map(column).collect()
    }

    pub fn schema(columns: &[Self]) -> Result<SchemaRef> {
        let field = |column: &Self| Ok(Field::new(&column.name, column.data_type.parse()?, true));
        Ok(Arc::new(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?)))
    }
}

/// What precedes the part of a line that the checksum covers.
fn opening(covered: &[u8]) -> String {
    format!("{{\"checksum\":\"{:016x}\",", hash::digest(covered))
}

impl Record {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let json =
            serde_json::to_string(self).map_err(|error| Error::Internal(error.to_string()))?;
        let covered = format!("\"format\":{FORMAT},\"commit\":{json}}}\n");
        Ok([opening(covered.as_bytes()), covered].concat().into_bytes())
    }

    /// A failure says what is wrong with the line.
    pub fn decode(line: &[u8]) -> Result<Self, String> {
        let parts = line.split_at_checked(opening(&[]).len());
        let (_, covered) = parts
            .filter(|(found, covered)| *found == opening(covered).as_bytes())
            .ok_or("its checksum does not match")?;
        let json = covered
            .strip_prefix(format!("\"format\":{FORMAT},\"commit\":").as_bytes())
            .and_then(|rest| rest.strip_suffix(b"}\n"))
            .ok_or("it has a format that this version of Tamis cannot read")?;
        serde_json::from_slice(json).map_err(|error| error.to_string())
    }
}
