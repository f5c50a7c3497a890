//! The span, metrics and log line of one change to a table's rows.

use std::time::Instant;

use super::{Outcome, Span, TraceParent, message_without_values, metrics};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Load,
    Delete,
    Compact,
    Expire,
}

impl ChangeKind {
    /// In the order of the variants.
    pub(super) const NAMES: [&str; 4] = ["load", "delete", "compact", "expire"];

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// Counts as cancelled if it is dropped before its end.
pub struct Change {
    kind: ChangeKind,
    table: String,
    started: Instant,
    span: Span,
    rows: Result<u64, Error>,
}

impl Change {
    pub fn start(kind: ChangeKind, table: &str, parent: &TraceParent) -> Self {
        /// The name has not been checked yet.
        const SHOWN_NAME_BYTES: usize = 256;
        Self {
            kind,
            table: table[..table.floor_char_boundary(SHOWN_NAME_BYTES)].to_owned(),
            started: Instant::now(),
            span: Span::of_request(kind.name(), parent),
            rows: Err(Error::Cancelled),
        }
    }

    /// Takes the number of rows added, removed or rewritten.
    pub fn end(mut self, rows: Result<u64, &Error>) {
        self.rows = rows.map_err(Error::clone);
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        let (failure, rows) = (self.rows.as_ref().err(), *self.rows.as_ref().unwrap_or(&0));
        let (outcome, time) = (Outcome::of(failure), self.started.elapsed());
        metrics().count_change(self.kind, outcome, rows, time);
        self.span.set_text("db.collection.name", &self.table);
        self.span.set_count("tamis.rows.changed", rows);
        failure.inspect(|error| self.span.fail(error));
        macro_rules! log {
            ($level:ident, $message:literal) => {
                tracing::$level!(
                    target: "tamis::change",
                    kind = self.kind.name(),
                    table = self.table,
                    outcome = outcome.name(),
                    error = failure.and_then(message_without_values),
                    rows,
                    total_micros = time.as_micros() as u64,
                    trace_id = self.span.trace_id(),
                    $message
                )
            };
        }
        match self.kind {
            _ if outcome.is_fault() => log!(warn, "change failed"),
            // A stream may commit many times a second.
            ChangeKind::Load => log!(debug, "change ended"),
            _ => log!(info, "change ended"),
        }
    }
}
