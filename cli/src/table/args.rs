//! The flags of `tamis table`. The doc comments here are the `--help` text.

use anyhow::{Context, Result};
use clap::{Args, Subcommand, builder::BoolishValueParser};
use tamis_proto::v1::{ColumnDefinition, TableSettings};

use crate::args::{Connection, parse_seconds};

#[derive(Subcommand)]
pub enum TableCommand {
    /// List the tables, with their sizes
    List {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        style: Style,
    },
    /// Show a table's settings and source offsets, and each column's size and encodings
    Describe {
        #[command(flatten)]
        target: Target,
        /// Leave out the columns' sizes and encodings, for which servers read the whole table
        #[arg(long, env = "TAMIS_QUICK", value_parser = BoolishValueParser::new())]
        quick: bool,
        #[command(flatten)]
        style: Style,
    },
    /// Declare an empty table, whose columns loads cannot change
    #[command(after_help = "Example:\n  tamis table create orders id=BIGINT at=TIMESTAMPTZ \
        'total=DECIMAL(12,2)' 'tags=TEXT[]' --time-column at --retention 90d")]
    Create {
        #[command(flatten)]
        target: Target,
        /// The columns, such as id=BIGINT
        #[arg(value_name = "NAME=TYPE", required = true, value_parser = parse_column)]
        columns: Vec<ColumnDefinition>,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Add or widen columns, or change settings
    Alter {
        #[command(flatten)]
        target: Target,
        /// A new column, which is NULL in the rows so far. May be repeated
        #[arg(long, env = "TAMIS_ADD", value_name = "NAME=TYPE", value_parser = parse_column)]
        add: Vec<ColumnDefinition>,
        /// A wider type for a column, such as n=BIGINT. May be repeated
        #[arg(long, env = "TAMIS_WIDEN", value_name = "NAME=TYPE", value_parser = parse_column)]
        widen: Vec<ColumnDefinition>,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Delete the rows for which a condition is true
    Delete {
        #[command(flatten)]
        target: Target,
        /// What would follow WHERE in a query
        #[arg(long = "where", env = "TAMIS_WHERE", value_name = "CONDITION")]
        #[arg(allow_hyphen_values = true)]
        condition: String,
        #[command(flatten)]
        expected: Expected,
    },
    /// Merge small files and apply retention now, as brokers also do in the background
    Compact {
        #[command(flatten)]
        target: Target,
    },
    /// Drop a table. Restore undoes this within its history period
    Drop {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        expected: Expected,
    },
    /// List the versions that can be queried and restored, the newest first
    History {
        #[command(flatten)]
        target: Target,
        /// The most versions to list, up to 10000
        #[arg(long, env = "TAMIS_LIMIT", value_name = "N", default_value_t = 100)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        #[command(flatten)]
        style: Style,
    },
    /// Go back to an earlier version's rows, columns and settings, in a new version
    Restore {
        #[command(flatten)]
        target: Target,
        /// One that `tamis table history` lists
        #[arg(id = "restored", value_name = "VERSION")]
        version: u64,
        #[command(flatten)]
        expected: Expected,
    },
}

#[derive(Args)]
pub struct Target {
    /// The table's name
    pub table: String,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct Style {
    /// Print JSON
    #[arg(long, env = "TAMIS_JSON", value_parser = BoolishValueParser::new())]
    pub json: bool,
}

#[derive(Args)]
pub struct Expected {
    /// Fail if rows or columns have changed since this version
    #[arg(long, env = "TAMIS_EXPECTED_VERSION", value_name = "N")]
    pub expected_version: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingsArgs {
    /// Columns that loads and compaction cluster rows by; '' for none
    #[arg(long, env = "TAMIS_SORT_BY", value_name = "COLUMN,...", value_delimiter = ',')]
    sort_by: Vec<String>,
    /// A date or timestamp column. Each file keeps to one period of it; '' for none
    #[arg(long, env = "TAMIS_TIME_COLUMN", value_name = "COLUMN")]
    time_column: Option<String>,
    /// The length of that period, such as 1h [at first: 1d]
    #[arg(long, env = "TAMIS_PERIOD", value_name = "TIME", value_parser = parse_seconds)]
    period: Option<u64>,
    /// Drop each period once it ended this long ago, such as 90d; 0 keeps every row [at first: 0]
    #[arg(long, env = "TAMIS_RETENTION", value_name = "TIME", value_parser = parse_seconds)]
    retention: Option<u64>,
    /// How long a replaced version can be queried and restored [at first: 7d]
    #[arg(long, env = "TAMIS_HISTORY_PERIOD", value_name = "TIME", value_parser = parse_seconds)]
    history_period: Option<u64>,
    /// Rows per segment, the unit of pruning; 0 for the default of 65536
    #[arg(long, env = "TAMIS_SEGMENT_ROWS", value_name = "N")]
    segment_rows: Option<u32>,
    /// Rows per stored file; 0 lets the broker choose
    #[arg(long, env = "TAMIS_FILE_ROWS", value_name = "N")]
    file_rows: Option<u32>,
    /// Whether loads are kept from adding and widening columns [at first: true if declared]
    #[arg(long, env = "TAMIS_FIXED_COLUMNS", value_name = "true|false")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    fixed_columns: Option<bool>,
}

impl From<SettingsArgs> for TableSettings {
    fn from(args: SettingsArgs) -> Self {
        Self {
            sort_by: args.sort_by,
            time_column: args.time_column,
            period_seconds: args.period,
            segment_rows: args.segment_rows,
            file_rows: args.file_rows,
            retention_seconds: args.retention,
            history_seconds: args.history_period,
            fixed_columns: args.fixed_columns,
        }
    }
}

fn parse_column(text: &str) -> Result<ColumnDefinition> {
    let (name, data_type) =
        text.rsplit_once('=').context("expected NAME=TYPE, such as id=BIGINT")?;
    Ok(ColumnDefinition { name: name.to_owned(), r#type: data_type.to_owned() })
}
