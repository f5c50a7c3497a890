//! One commit of a table's log, as it is stored.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{columns::Column, file::NumberedFile, requests::Request, settings::Settings};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    /// Commit 0 fixes it, so that racing first loads write to one directory.
    pub table_id: String,
    /// The position in the log, from 0.
    pub number: u64,
    /// Random, so that no two writers ever write the same bytes.
    pub writer: String,
    /// Since 1970. Never less than that of the commit before.
    pub time_ms: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    /// No later commit may name these files, so they can be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub condemn: Vec<String>,
}

/// How a version differs from the one before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Edit {
    pub version: u64,
    pub operation: Operation,
    /// The table's rows afterwards.
    pub rows: u64,
    /// Leaves out rows that only moved to another file.
    pub rows_added: u64,
    pub rows_removed: u64,
    /// All of them, if any changed. A drop leaves none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<Column>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<u32>,
    /// In order of number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<Arc<NumberedFile>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// `None` forgets a source.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub offsets: BTreeMap<String, Option<u64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<Restored>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Restored {
    pub version: u64,
    /// The requests that it undoes, by the versions that they made.
    pub forget: Vec<u64>,
    /// Those whose rows it brings back.
    pub recall: Vec<Request>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Create,
    #[default]
    Append,
    Replace,
    Delete,
    Compact,
    Expire,
    Alter,
    Drop,
    Restore,
}

impl Operation {
    /// Whether the files that it adds hold only rows of those that it removes.
    pub(super) fn only_rewrites(self) -> bool {
        matches!(self, Self::Delete | Self::Compact | Self::Expire)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
