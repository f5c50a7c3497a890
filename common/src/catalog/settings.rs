//! What a table remembers about its layout and upkeep.

use arrow::datatypes::{DataType, Schema};
use serde::{Deserialize, Serialize};
use tamis_proto::v1;

use super::schema::column_index;
use crate::{Error, Result};

pub const MAX_SEGMENT_ROWS: u32 = 1 << 20;
const DAY_SECONDS: u64 = 24 * 3600;
/// A bad load on a Friday can still be undone after a long weekend.
const DEFAULT_HISTORY_SECONDS: u64 = 7 * DAY_SECONDS;
/// Keeps every length of time within an `i64` of nanoseconds.
const MAX_YEARS: u64 = 200;
const MAX_SECONDS: u64 = MAX_YEARS * 366 * DAY_SECONDS;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Columns are named exactly as the schema names them.
    pub sort_by: Vec<String>,
    pub time_column: Option<String>,
    pub period_seconds: Option<u64>,
    pub segment_rows: Option<u32>,
    pub file_rows: Option<u32>,
    pub retention_seconds: Option<u64>,
    /// How long a version can be queried and restored after the next one was made.
    pub history_seconds: u64,
    /// Loads cannot add or widen columns.
    pub fixed_columns: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sort_by: Vec::new(),
            time_column: None,
            period_seconds: None,
            segment_rows: None,
            file_rows: None,
            retention_seconds: None,
            history_seconds: DEFAULT_HISTORY_SECONDS,
            fixed_columns: false,
        }
    }
}

impl Settings {
    /// The seconds of the time column that a file may span.
    pub fn period(&self) -> u64 {
        self.period_seconds.unwrap_or(DAY_SECONDS)
    }

    /// These settings after `changes`, if they then suit a table with the columns of `schema`.
    pub fn changed(&self, changes: &v1::TableSettings, schema: &Schema) -> Result<Self> {
        let sort_by = match &changes.sort_by[..] {
            [] => &self.sort_by[..],
            [only] if only.is_empty() => &[],
            names => names,
        };
        let time_column = change(changes.time_column.clone(), self.time_column.clone());
        // A period goes with its time column.
        let period_seconds = self.period_seconds.filter(|_| time_column.is_some());
        let spell = |setting, name: &String| {
            Ok(schema.field(index_for(setting, schema, name)?).name().clone())
        };
        let changed = Self {
            sort_by: sort_by.iter().map(|name| spell("sort_by", name)).collect::<Result<_>>()?,
            time_column: time_column.map(|name| spell("time_column", &name)).transpose()?,
            period_seconds: change(changes.period_seconds, period_seconds),
            segment_rows: change(changes.segment_rows, self.segment_rows),
            file_rows: change(changes.file_rows, self.file_rows),
            retention_seconds: change(changes.retention_seconds, self.retention_seconds),
            history_seconds: changes.history_seconds.unwrap_or(self.history_seconds),
            fixed_columns: changes.fixed_columns.unwrap_or(self.fixed_columns),
        };
        changed.check(schema)?;
        Ok(changed)
    }

    pub fn check(&self, schema: &Schema) -> Result<()> {
        let invalid = |message: String| Err(Error::Invalid(message));
        let type_of = |setting, name| {
            Ok::<_, Error>(schema.field(index_for(setting, schema, name)?).data_type())
        };
        for (position, name) in self.sort_by.iter().enumerate() {
            if type_of("sort_by", name)?.is_nested() {
                return invalid(format!("sort_by cannot use {name}, which is a list"));
            }
            if self.sort_by[..position].contains(name) {
                return invalid(format!("sort_by names {name} twice"));
            }
        }
        if let Some(name) = &self.time_column {
            use DataType::{Date32, Date64, Timestamp};
            if !matches!(type_of("time_column", name)?, Date32 | Date64 | Timestamp(..)) {
                return invalid(format!(
                    "time_column cannot be {name}: it is no date or timestamp"
                ));
            }
        } else if self.retention_seconds.is_some() {
            return invalid("retention needs a time column".into());
        } else if self.period_seconds.is_some() {
            return invalid("a period needs a time column".into());
        }
        if self.segment_rows > Some(MAX_SEGMENT_ROWS) {
            return invalid(format!("segment_rows is at most {MAX_SEGMENT_ROWS}"));
        }
        let lengths = [self.period_seconds, self.retention_seconds, Some(self.history_seconds)];
        if lengths.into_iter().any(|seconds| seconds > Some(MAX_SECONDS)) {
            return invalid(format!("period, retention and history are at most {MAX_YEARS} years"));
        }
        Ok(())
    }
}

/// An absent change keeps the value, and zero or an empty text clears it.
fn change<T: Default + PartialEq>(new: Option<T>, old: Option<T>) -> Option<T> {
    new.or(old).filter(|value| *value != T::default())
}

fn index_for(setting: &str, schema: &Schema, name: &str) -> Result<usize> {
    column_index(schema, name).map_err(|error| Error::Invalid(format!("for {setting}, {error}")))
}

impl From<&Settings> for v1::TableSettings {
    fn from(settings: &Settings) -> Self {
        Self {
            sort_by: settings.sort_by.clone(),
            time_column: settings.time_column.clone(),
            period_seconds: settings.time_column.as_ref().map(|_| settings.period()),
            segment_rows: settings.segment_rows,
            file_rows: settings.file_rows,
            retention_seconds: settings.retention_seconds,
            history_seconds: Some(settings.history_seconds),
            fixed_columns: Some(settings.fixed_columns),
        }
    }
}
