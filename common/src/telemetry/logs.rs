//! Log lines, on stderr.

use std::io::{self, IsTerminal};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::{Layer, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Text,
}

/// `filter` is a level, or a list such as `warn,tamis=debug`.
pub fn start_logs(format: LogFormat, filter: &str) -> Result<()> {
    let targets: Targets = filter
        .parse()
        .map_err(|error| Error::Invalid(format!("cannot read the log filter {filter}: {error}")))?;
    // Complaining on stderr that stderr is closed would panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
    };
    let subscriber = tracing_subscriber::registry().with(lines).with(targets);
    subscriber.try_init().map_err(|error| Error::Internal(format!("cannot start logs: {error}")))
}
