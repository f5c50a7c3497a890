//! Reports each query once, however it ends: to the metrics, to its span, and to the log.

mod statement;

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use tamis_common::{
    Error,
    telemetry::{Outcome, QueryLogging, message_without_values, metrics},
};
use tamis_proto::v1::QueryStats;
use tracing::Level;

use super::gateway::Call;
use crate::query::Query;

const QUERY_LOG: &str = "tamis::query";
const SLOW_QUERY_LOG: &str = "tamis::slow_query";

/// Reports when it is dropped.
pub struct Observer {
    pub call: Call,
    pub query: Arc<Query>,
    /// As in SHOW QUERIES, once it has been let in.
    pub id: Option<u64>,
    pub queued: Duration,
    pub plan_micros: Option<u64>,
    /// Whether the last row has been read.
    pub is_complete: bool,
    failure: OnceLock<Error>,
    logging: QueryLogging,
    arrived: Instant,
}

impl Observer {
    pub fn new(call: Call, query: Arc<Query>, logging: QueryLogging) -> Self {
        Self {
            call,
            query,
            id: None,
            queued: Duration::ZERO,
            plan_micros: None,
            is_complete: false,
            failure: OnceLock::new(),
            logging,
            arrived: Instant::now(),
        }
    }

    /// The first failure is the cause of any others.
    pub fn note_failure(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }

    pub fn stats(&self) -> QueryStats {
        let total_micros = self.arrived.elapsed().as_micros() as u64;
        let plan_micros = self.plan_micros.unwrap_or(0);
        QueryStats { plan_micros, total_micros, ..self.query.stats() }
    }

    /// The statement, its parameters and its error, as far as they may be shown.
    fn texts(&self, outcome: Outcome) -> [Option<String>; 3] {
        let (Call { sql, params, .. }, failure) = (&self.call, self.failure.get());
        if self.logging.shows_values {
            let params = (!params.is_empty()).then(|| statement::list_values(params));
            return [Some(statement::start_of(sql).into()), params, failure.map(Error::to_string)];
        }
        // After a stray quote, values read as names.
        let is_garbled = outcome == Outcome::Invalid && self.plan_micros.is_none();
        let shape = (!is_garbled).then(|| statement::without_values(sql));
        [shape, None, failure.and_then(message_without_values)]
    }

    fn describe(&self, outcome: Outcome, is_slow: bool) {
        let (stats, span) = (self.stats(), &self.query.span);
        let [sql, params, error] = self.texts(outcome);
        span.set_text("db.system.name", "tamis");
        sql.as_ref().inspect(|sql| span.set_text("db.query.text", sql));
        params.as_ref().inspect(|params| span.set_text("tamis.query.params", params));
        self.id.inspect(|id| span.set_count("tamis.query.id", *id));
        span.set_text("tamis.caller", &self.call.caller.to_string());
        span.set_stats(&stats);
        if outcome != Outcome::Ok {
            span.fail_with(outcome, error.as_deref());
        }
        macro_rules! log {
            ($target:expr, $level:expr, $message:literal) => {
                tracing::event!(
                    target: $target,
                    $level,
                    query_id = self.id,
                    trace_id = span.trace_id(),
                    caller = %self.call.caller,
                    outcome = outcome.name(),
                    error,
                    sql,
                    params,
                    total_micros = stats.total_micros,
                    queue_micros = self.queued.as_micros() as u64,
                    plan_micros = stats.plan_micros,
                    prune_micros = stats.prune_micros,
                    scan_micros = stats.scan_micros,
                    merge_micros = stats.merge_micros,
                    segments_total = stats.segments_total,
                    segments_scanned = stats.segments_scanned,
                    rows_scanned = stats.rows_scanned,
                    peak_memory_bytes = stats.peak_memory_bytes,
                    bytes_spilled = stats.bytes_spilled,
                    $message
                )
            };
        }
        if outcome.is_fault() {
            log!(QUERY_LOG, Level::WARN, "query failed");
        } else if is_slow {
            log!(SLOW_QUERY_LOG, Level::INFO, "slow query");
        } else {
            log!(QUERY_LOG, Level::DEBUG, "query ended");
        }
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        if !self.is_complete {
            let stopped = self.query.allowance.control.check().err();
            self.note_failure(&stopped.unwrap_or(Error::Cancelled));
        }
        let outcome = Outcome::of(self.failure.get());
        let is_slow = self.arrived.elapsed() >= self.logging.slow_time;
        metrics().count_query(outcome, self.queued, || self.stats());
        if is_slow {
            metrics().slow_queries.add(1);
        }
        let is_logged =
            is_slow || outcome.is_fault() || tracing::enabled!(target: QUERY_LOG, Level::DEBUG);
        if is_logged || self.query.span.is_sampled() {
            self.describe(outcome, is_slow);
        }
        self.query.span.end();
    }
}
