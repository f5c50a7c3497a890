//! The flags of `tamis query`. The doc comments here are the `--help` text.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, builder::BoolishValueParser};
use tamis_proto::v1::Value;

use super::Format;
use crate::args::Connection;

/// A gRPC deadline has eight digits, and hours are its largest unit.
const MAX_TIMEOUT: Duration = Duration::from_hours(99_999_999);

const EXAMPLES: &str = r#"Examples:
  tamis query                                       Open a shell
  tamis query "SELECT COUNT(*) FROM events"         Run one statement
  tamis query --format csv < report.sql             Run a script, up to its first error
  tamis query 'SELECT * FROM events WHERE service = $1 LIMIT 5' --param '"api"'
  tamis query "SELECT * FROM events" --timeout 10m --output events.parquet"#;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct QueryArgs {
    /// The statement [default: open a shell, or run the script on stdin]
    pub sql: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
    /// How to write the result [default: as the name of --output says, or table]
    #[arg(long, env = "TAMIS_FORMAT")]
    pub format: Option<Format>,
    /// Write the result to this file, which appears only once it is complete
    #[arg(long, short, env = "TAMIS_OUTPUT", value_name = "FILE", requires = "sql")]
    pub output: Option<PathBuf>,
    /// Give up after this long, such as 2s or 100ms [default: the broker's 30s]
    #[arg(long, env = "TAMIS_TIMEOUT", value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// Print times and pruning counts to stderr
    #[arg(long, env = "TAMIS_STATS", value_parser = BoolishValueParser::new())]
    pub stats: bool,
    /// The JSON value of $1, such as 7, '"text"' or '[1,2]'. Repeat it for $2 and so on
    #[arg(long = "param", env = "TAMIS_PARAM", value_name = "VALUE")]
    #[arg(value_parser = tamis_broker::parse_param, allow_negative_numbers = true)]
    pub params: Vec<Value>,
    /// Where the shell keeps what was typed [default: ~/.tamis_history]
    #[arg(long, env = "TAMIS_HISTORY", value_name = "FILE")]
    pub history: Option<PathBuf>,
}

impl QueryArgs {
    pub fn format(&self) -> Result<Format> {
        let (None, Some(path)) = (self.format, &self.output) else {
            return Ok(self.format.unwrap_or(Format::Table));
        };
        let named = path.extension().and_then(|it| Format::from_str(it.to_str()?, true).ok());
        named.context("end --output in .csv, .json, .jsonl, .parquet or .arrow, or give --format")
    }
}

fn parse_timeout(text: &str) -> Result<Duration> {
    Ok(humantime::parse_duration(text)?.min(MAX_TIMEOUT))
}
