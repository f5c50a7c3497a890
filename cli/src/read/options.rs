//! The flags that say how files are read. The doc comments here are the `--help` text.

use anyhow::{Context, Result, bail};
use arrow::datatypes::DataType;
use clap::{Args, ValueEnum, builder::BoolishValueParser};

use super::text::DateFormat;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reading files")]
pub struct ReadOptions {
    /// The files' format [default: from each file's first bytes and name]
    #[arg(long, env = "TAMIS_INPUT_FORMAT", value_name = "FORMAT")]
    pub input_format: Option<InputFormat>,
    /// A column's type, such as zip=TEXT, 'price=DECIMAL(12,2)' or 'tags=TEXT[]'. May be repeated
    #[arg(long = "type", env = "TAMIS_TYPE", value_name = "COLUMN=TYPE")]
    #[arg(value_parser = parse_column_type)]
    pub types: Vec<(String, DataType)>,
    /// Load only these columns
    #[arg(long, env = "TAMIS_COLUMNS", value_name = "COLUMN,...", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Leave these columns out
    #[arg(long, env = "TAMIS_EXCLUDE", value_name = "COLUMN,...", value_delimiter = ',')]
    pub exclude: Vec<String>,
    /// Text that means NULL, such as NA, as an empty CSV field always does. May be repeated
    #[arg(long, env = "TAMIS_NULL", value_name = "TEXT", allow_negative_numbers = true)]
    pub null: Vec<String>,
    /// Text that means NULL in one column, such as age=NA. May be repeated
    #[arg(long, env = "TAMIS_NULL_IN", value_name = "COLUMN=TEXT")]
    #[arg(value_parser = parse_column_text)]
    pub null_in: Vec<(String, String)>,
    /// How dates or times are spelled, as for strftime, such as %d/%m/%Y. May be repeated
    #[arg(long, env = "TAMIS_DATE_FORMAT", value_name = "FORMAT")]
    #[arg(value_parser = DateFormat::new)]
    pub date_format: Vec<DateFormat>,
    /// What precedes a number's fraction. The other mark may then group thousands
    #[arg(long, env = "TAMIS_DECIMAL_MARK", value_name = "MARK")]
    pub decimal_mark: Option<DecimalMark>,
    /// What separates CSV fields: a character, or tab [default: comma, semicolon, tab or |]
    #[arg(long, env = "TAMIS_DELIMITER", value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// Lines to pass over at the top of each text file, such as a title
    #[arg(long, env = "TAMIS_SKIP_ROWS", value_name = "N")]
    pub skip_rows: Option<usize>,
    /// Rows to pass over at the end of each CSV file, such as totals; 0 loads those as data
    #[arg(long, env = "TAMIS_SKIP_LAST_ROWS", value_name = "N")]
    pub skip_last_rows: Option<usize>,
    /// Pass over CSV rows whose fields are all empty, instead of loading them as NULLs
    #[arg(long, env = "TAMIS_SKIP_EMPTY_ROWS", value_parser = BoolishValueParser::new())]
    pub skip_empty_rows: bool,
    /// The first CSV row is the header, even if it looks like data
    #[arg(long, env = "TAMIS_HEADER", value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with_all = ["no_header", "names"])]
    pub header: bool,
    /// CSV files have no header; the columns are column_1, column_2 and so on
    #[arg(long, env = "TAMIS_NO_HEADER", value_parser = BoolishValueParser::new())]
    pub no_header: bool,
    /// The columns of CSV files that have no header
    #[arg(long, env = "TAMIS_NAMES", value_name = "COLUMN,...", value_delimiter = ',')]
    pub names: Vec<String>,
    /// Drop spaces around unquoted CSV text [default: only if the header has them too]
    #[arg(long, env = "TAMIS_TRIM", value_parser = BoolishValueParser::new())]
    pub trim: bool,
    /// Double quotes in CSV are ordinary characters
    #[arg(long, env = "TAMIS_NO_QUOTES", value_parser = BoolishValueParser::new())]
    pub no_quotes: bool,
    /// Keep the apostrophe of a quoted CSV field such as "'=1", which exports add for spreadsheets
    #[arg(long, env = "TAMIS_KEEP_APOSTROPHES", value_parser = BoolishValueParser::new())]
    pub keep_apostrophes: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum InputFormat {
    Parquet,
    Csv,
    Tsv,
    /// JSON Lines, or an array of objects
    #[value(alias = "jsonl")]
    Json,
    /// An Arrow IPC file or stream
    Arrow,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

impl ReadOptions {
    pub fn wants(&self, column: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| same_column(name, column));
        (self.columns.is_empty() || is_in(&self.columns)) && !is_in(&self.exclude)
    }

    pub fn type_of(&self, column: &str) -> Option<&DataType> {
        let declared = self.types.iter().rfind(|(name, _)| same_column(name, column));
        declared.map(|(_, data_type)| data_type)
    }

    pub fn nulls_of(&self, column: &str) -> Vec<&str> {
        let own = self.null_in.iter().filter(|(name, _)| same_column(name, column));
        own.map(|(_, text)| text).chain(&self.null).map(String::as_str).collect()
    }

    /// Each column that a flag names, with that flag.
    pub fn named_columns(&self) -> impl Iterator<Item = (&'static str, &String)> {
        (self.types.iter().map(|(name, _)| ("--type", name)))
            .chain(self.null_in.iter().map(|(name, _)| ("--null-in", name)))
            .chain(self.columns.iter().map(|name| ("--columns", name)))
            .chain(self.exclude.iter().map(|name| ("--exclude", name)))
    }
}

/// Names match in any case, as they do in SQL.
pub fn same_column(name: &str, other: &str) -> bool {
    name.eq_ignore_ascii_case(other)
}

fn parse_column_type(text: &str) -> Result<(String, DataType)> {
    let (column, name) = text.rsplit_once('=').context("expected COLUMN=TYPE, such as zip=TEXT")?;
    Ok((column.to_owned(), tamis_broker::parse_type(name)?))
}

fn parse_column_text(text: &str) -> Result<(String, String)> {
    let (column, text) = text.split_once('=').context("expected COLUMN=TEXT, such as age=NA")?;
    Ok((column.to_owned(), text.to_owned()))
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [b'"' | b'\n' | b'\r'] => bail!("a quote or a line ending cannot separate fields"),
        [delimiter] => Ok(*delimiter),
        _ => bail!("expected one ASCII character, or tab"),
    }
}
