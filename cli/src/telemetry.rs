//! The flags for metrics and logs. Traces and pushed metrics are set by `OTEL_*` variables.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, builder::BoolishValueParser};
use tamis_common::telemetry::{Exporters, LogFormat, QueryLogging, Role, serve_probes, start_logs};
use tokio::net::TcpListener;

const DEFAULT_SLOW_TIME: Duration = Duration::from_secs(1);
/// `tamis local` has output of its own to read.
const LOCAL_LOG_LEVEL: &str = "warn";
const SERVICE_LOG_LEVEL: &str = "info";

#[derive(Args)]
pub struct Telemetry {
    /// Serve /metrics, /healthz and /readyz here, in plain HTTP and without a token
    #[arg(long, env = "TAMIS_METRICS_LISTEN", value_name = "HOST:PORT")]
    #[arg(help_heading = "Telemetry")]
    metrics_listen: Option<String>,
    /// How log lines are written to stderr [default: text on a terminal, else json]
    #[arg(long, env = "TAMIS_LOG_FORMAT", value_name = "FORMAT", value_parser = ["json", "text"])]
    #[arg(help_heading = "Telemetry")]
    log_format: Option<String>,
    /// The least severe lines to log; debug has every query and load [default: info; local: warn]
    #[arg(long, env = "TAMIS_LOG_LEVEL", value_name = "LEVEL", help_heading = "Telemetry")]
    #[arg(value_parser = ["error", "warn", "info", "debug"])]
    log_level: Option<String>,
    /// A broker logs queries that take this long, such as 250ms [default: 1s]
    #[arg(long, env = "TAMIS_SLOW_QUERY", value_name = "TIME", help_heading = "Telemetry")]
    #[arg(value_parser = humantime::parse_duration)]
    slow_query: Option<Duration>,
    /// A broker puts literals, parameters and all error messages into its logs and spans
    #[arg(long, env = "TAMIS_LOG_VALUES", value_parser = BoolishValueParser::new())]
    #[arg(help_heading = "Telemetry")]
    log_values: bool,
}

impl Telemetry {
    /// `command` is `broker`, `server` or `local`. Dropping the result flushes it.
    pub async fn start(&self, command: &'static str) -> Result<Exporters> {
        let default_level = if command == "local" { LOCAL_LOG_LEVEL } else { SERVICE_LOG_LEVEL };
        start_logs(self.format(), &self.filter(default_level))?;
        let role = if command == "server" { Role::Server } else { Role::Broker };
        let exporters = Exporters::start(role, self.metrics_listen.is_some())?;
        if let Some(address) = &self.metrics_listen {
            let listener = TcpListener::bind(address).await;
            let listener =
                listener.with_context(|| format!("cannot serve metrics on {address}"))?;
            tracing::info!(address = %listener.local_addr()?, "serving metrics");
            serve_probes(listener, &exporters);
        }
        Ok(exporters)
    }

    pub fn query_logging(&self) -> QueryLogging {
        let slow_time = self.slow_query.unwrap_or(DEFAULT_SLOW_TIME);
        QueryLogging { slow_time, shows_values: self.log_values }
    }

    /// Makes the servers of `tamis local` log as it does.
    pub fn server_flags(&self) -> Vec<String> {
        let level = self.log_level.as_deref().unwrap_or(LOCAL_LOG_LEVEL);
        let format = self.log_format.iter().map(|format| format!("--log-format={format}"));
        format.chain([format!("--log-level={level}")]).collect()
    }

    fn format(&self) -> LogFormat {
        match self.log_format.as_deref() {
            Some("text") => LogFormat::Text,
            None if io::stderr().is_terminal() => LogFormat::Text,
            _ => LogFormat::Json,
        }
    }

    /// Libraries only ever get to warn: their debug lines quote statements and credentials.
    fn filter(&self, default_level: &str) -> String {
        let level = self.log_level.as_deref().unwrap_or(default_level);
        let libraries = if level == "error" { level } else { "warn" };
        let asked_for = if self.slow_query.is_some() { ",tamis::slow_query=info" } else { "" };
        format!("{libraries},datafusion=off,tamis={level}{asked_for}")
    }
}
