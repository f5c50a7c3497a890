//! The command line. The doc comments here are the `--help` text.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Parser, builder::BoolishValueParser, value_parser};
use tamis_proto::v1::Value;

use crate::{
    client::param,
    query::Format,
    security::{ClusterSecret, Credentials, Listening, Tokens},
};

pub const DEFAULT_BROKER: &str = "127.0.0.1:7400";
const DEFAULT_SERVER: &str = "127.0.0.1:7401";
/// A gRPC deadline has eight digits, and hours are its largest unit.
const MAX_TIMEOUT: Duration = Duration::from_hours(99_999_999);

/// Exact, fast SQL over immutable columnar segments
#[derive(Parser)]
#[command(name = "tamis", version, after_help = "To try it: tamis local --demo")]
pub enum Command {
    /// Run a broker and its servers on this machine
    Local(LocalArgs),
    /// Run a broker, which takes queries and loads and spreads them over servers
    Broker(BrokerArgs),
    /// Run a server, which builds, prunes and scans segments for brokers
    Server(ServerArgs),
    /// Create a table from files, or append them to it, in one atomic commit
    Load(LoadArgs),
    /// Run one SQL statement and print its result
    Query(QueryArgs),
}

#[derive(Args)]
#[command(
    mut_arg("threads", |arg| arg.help(
        "Query threads of each server [default: an equal share of the cores]"
    )),
    mut_arg("memory_limit", |arg| arg.help(
        "Query memory of each server, such as 2GiB [default: an equal share of 60% of memory]"
    )),
)]
pub struct LocalArgs {
    /// Parquet, CSV or TSV files. Each becomes a table named after it, unless that table exists
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Where tables are kept
    #[arg(long, env = "TAMIS_STORE", value_name = "DIR|URL", default_value = "./tamis-data")]
    pub store: String,
    /// How many server processes to start
    #[arg(long, env = "TAMIS_SERVERS", value_name = "N", default_value = "2")]
    pub servers: NonZeroUsize,
    /// The broker's address; port 0 picks a free one
    #[arg(long, env = "TAMIS_LISTEN", value_name = "HOST:PORT", default_value = DEFAULT_BROKER)]
    pub listen: String,
    /// Generate a table named events, and show a few queries on it
    #[arg(long, env = "TAMIS_DEMO", value_parser = BoolishValueParser::new())]
    pub demo: bool,
    #[command(flatten)]
    pub csv: CsvOptions,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub tokens: Tokens,
    #[command(flatten)]
    pub listening: Listening,
}

#[derive(Args)]
pub struct BrokerArgs {
    /// Where tables are kept; the same for all brokers and servers
    #[arg(long, env = "TAMIS_STORE", value_name = "DIR|URL")]
    pub store: String,
    /// The address to serve; port 0 picks a free one
    #[arg(long, env = "TAMIS_LISTEN", value_name = "HOST:PORT", default_value = DEFAULT_BROKER)]
    pub listen: String,
    /// The servers' addresses; each name may resolve to many
    #[arg(long, env = "TAMIS_SERVERS", value_name = "HOST:PORT,...")]
    #[arg(value_delimiter = ',', required = true)]
    pub servers: Vec<String>,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub tokens: Tokens,
    #[command(flatten)]
    pub secret: ClusterSecret,
    #[command(flatten)]
    pub listening: Listening,
}

#[derive(Args)]
pub struct ServerArgs {
    /// Where tables are kept; the same for all brokers and servers
    #[arg(long, env = "TAMIS_STORE", value_name = "DIR|URL")]
    pub store: String,
    /// The address to serve; port 0 picks a free one
    #[arg(long, env = "TAMIS_LISTEN", value_name = "HOST:PORT", default_value = DEFAULT_SERVER)]
    pub listen: String,
    #[command(flatten)]
    pub limits: Limits,
    /// Exit when stdin closes, which is how `tamis local` takes its servers down with it
    #[arg(long, hide = true)]
    pub exit_with_stdin: bool,
    #[command(flatten)]
    pub secret: ClusterSecret,
    #[command(flatten)]
    pub listening: Listening,
}

#[derive(Args)]
pub struct Limits {
    /// Threads that run queries [default: one per core]
    #[arg(long, env = "TAMIS_THREADS", value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Memory for queries, such as 2GiB [default: 60% of the container's or machine's]
    #[arg(long, env = "TAMIS_MEMORY_LIMIT", value_name = "SIZE", value_parser = parse_bytes)]
    pub memory_limit: Option<usize>,
}

#[derive(Args)]
pub struct LoadArgs {
    /// The table's name: letters, digits and underscores
    pub table: String,
    /// Files ending in .parquet, or in .csv or .tsv with a header line
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
    /// Rows per segment, the unit of pruning [default: 65536]
    #[arg(long, env = "TAMIS_SEGMENT_ROWS", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub segment_rows: Option<u32>,
    /// Rows per stored file, the unit that is spread over servers [default: the broker chooses]
    #[arg(long, env = "TAMIS_FILE_ROWS", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub file_rows: Option<u32>,
    /// Makes a retry safe: a table loads each id only once
    #[arg(long, env = "TAMIS_REQUEST_ID", value_name = "ID")]
    pub request_id: Option<String>,
    #[command(flatten)]
    pub csv: CsvOptions,
}

#[derive(Args, Clone, Default)]
pub struct CsvOptions {
    /// A CSV field that means NULL, such as NA. An empty field always does
    #[arg(long, env = "TAMIS_NULL", value_name = "TEXT", allow_negative_numbers = true)]
    pub null: Option<String>,
}

#[derive(Args)]
pub struct QueryArgs {
    /// The statement [default: read from stdin]
    pub sql: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
    /// How to write the result to stdout
    #[arg(long, env = "TAMIS_FORMAT", default_value = "table")]
    pub format: Format,
    /// Give up after this long, such as 2s or 100ms [default: the broker's 30s]
    #[arg(long, env = "TAMIS_TIMEOUT", value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// Print times and pruning counts to stderr
    #[arg(long, env = "TAMIS_STATS", value_parser = BoolishValueParser::new())]
    pub stats: bool,
    /// The JSON value of $1, such as 7, '"text"' or '[1,2]'. Repeat it for $2 and so on
    #[arg(long = "param", env = "TAMIS_PARAM", value_name = "VALUE")]
    #[arg(value_parser = param::parse, allow_negative_numbers = true)]
    pub params: Vec<Value>,
}

#[derive(Args)]
pub struct Connection {
    /// The broker's address
    #[arg(long, env = "TAMIS_BROKER", value_name = "HOST:PORT", default_value = DEFAULT_BROKER)]
    pub broker: String,
    #[command(flatten)]
    pub credentials: Credentials,
}

fn parse_bytes(text: &str) -> Result<usize> {
    let bytes = parse_size::parse_size(text)
        .map_err(|_| anyhow!("expected a size such as 512MiB or 2GiB"))?;
    ensure!(bytes > 0, "must be more than 0");
    Ok(usize::try_from(bytes)?)
}

fn parse_timeout(text: &str) -> Result<Duration> {
    Ok(humantime::parse_duration(text)?.min(MAX_TIMEOUT))
}
