//! The flags of `tamis load`. The doc comments here are the `--help` text.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, builder::BoolishValueParser, value_parser};
use tamis_proto::v1::{LoadOptions, SourceOffset, TimeRange, load_options::Replace};

use crate::{
    args::{Connection, parse_seconds},
    read::ReadOptions,
};

const EXAMPLES: &str = "Examples:
  tamis load trips trips.parquet --sort-by pickup
  tamis load trips trips.csv --null NA --type zip=TEXT --dry-run
  tamis load events 'logs/*.jsonl.gz' --time-column ts";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct LoadArgs {
    /// The table's name: letters, digits and underscores
    pub table: String,
    /// Parquet, CSV, TSV, JSON or Arrow files, plain or in gzip or zstd. Each may be a folder, a
    /// glob, an s3://, gs:// or az:// URL, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
    /// Read the files and print their columns' types, but load nothing
    #[arg(long, env = "TAMIS_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    commit: Commit,
    #[command(flatten)]
    pub reading: ReadOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Layout, which the table remembers")]
struct Layout {
    /// Columns to cluster the rows by, so that filters on them skip most segments
    #[arg(long, env = "TAMIS_SORT_BY", value_name = "COLUMN,...", value_delimiter = ',')]
    sort_by: Vec<String>,
    /// A date or timestamp column. Each stored file keeps to one period of it
    #[arg(long, env = "TAMIS_TIME_COLUMN", value_name = "COLUMN")]
    time_column: Option<String>,
    /// The length of a period, such as 1h or 7d [default: 1d]
    #[arg(long, env = "TAMIS_PERIOD", value_name = "TIME", value_parser = parse_period)]
    period: Option<u64>,
    /// Rows per segment, the unit of pruning [default: 65536]
    #[arg(long, env = "TAMIS_SEGMENT_ROWS", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    segment_rows: Option<u32>,
    /// Rows per stored file, the unit that is spread over servers [default: the broker chooses]
    #[arg(long, env = "TAMIS_FILE_ROWS", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    file_rows: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = "The commit")]
struct Commit {
    /// Replace the table's rows and columns instead of appending
    #[arg(long, env = "TAMIS_REPLACE", value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with_all = ["replace_from", "replace_to"])]
    replace: bool,
    /// Replace the rows from this date or time of the time column on
    #[arg(long, env = "TAMIS_REPLACE_FROM", value_name = "TIME", requires = "replace_to")]
    replace_from: Option<String>,
    /// The first date or time after the rows to replace
    #[arg(long, env = "TAMIS_REPLACE_TO", value_name = "TIME", requires = "replace_from")]
    replace_to: Option<String>,
    /// Fail if the table's rows or columns have changed since this version
    #[arg(long, env = "TAMIS_EXPECTED_VERSION", value_name = "N")]
    expected_version: Option<u64>,
    /// Makes a retry safe: a table loads each id only once
    #[arg(long, env = "TAMIS_REQUEST_ID", value_name = "ID")]
    request_id: Option<String>,
    /// The stream that the rows come from, such as a topic and a partition
    #[arg(long, env = "TAMIS_SOURCE", value_name = "NAME", requires = "offset")]
    source: Option<String>,
    /// Where the source resumes after these rows. Nothing is loaded if the table is that far
    #[arg(long, env = "TAMIS_OFFSET", value_name = "N", requires = "source")]
    offset: Option<u64>,
    /// Where these rows start in the source. Fail if the table holds another offset
    #[arg(long, env = "TAMIS_FROM_OFFSET", value_name = "N", requires = "source")]
    from_offset: Option<u64>,
}

impl LoadArgs {
    pub fn options(&self) -> LoadOptions {
        let (layout, commit) = (&self.layout, &self.commit);
        let range = commit.replace_from.clone().zip(commit.replace_to.clone());
        let range = range.map(|(from, to)| Replace::ReplaceRange(TimeRange { from, to }));
        let source = commit.source.clone().zip(commit.offset);
        LoadOptions {
            table: self.table.clone(),
            segment_rows: layout.segment_rows.unwrap_or_default(),
            file_rows: layout.file_rows.unwrap_or_default(),
            sort_by: layout.sort_by.clone(),
            time_column: layout.time_column.clone().unwrap_or_default(),
            period_seconds: layout.period.unwrap_or_default(),
            request_id: commit.request_id.clone().unwrap_or_default(),
            source: source.map(|(name, offset)| SourceOffset {
                name,
                offset,
                from_offset: commit.from_offset,
            }),
            replace: commit.replace.then_some(Replace::ReplaceAll(true)).or(range),
            expected_version: commit.expected_version,
        }
    }
}

fn parse_period(text: &str) -> Result<u64> {
    let seconds = parse_seconds(text)?;
    ensure!(seconds > 0, "must be at least 1s");
    Ok(seconds)
}
