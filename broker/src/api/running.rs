//! A query that has been planned, and the watch kept over each of its steps.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Instant};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::{FutureExt, TryStreamExt};
use tamis_common::{Allowance, Control, Error, Result};
use tamis_proto::v1::QueryStats;
use tokio::task::coop::consume_budget;

use super::{
    admission::{Admission, Ticket},
    caller::Caller,
};
use crate::{query::Query, sql::Answer};

/// Holds a query's slot. Dropping it cancels whatever is left of the query.
pub struct Supervisor {
    control: Arc<Control>,
    ticket: Option<Ticket>,
}

impl Supervisor {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, ticket: None }
    }

    pub async fn admit(&mut self, to: &Arc<Admission>, caller: &Caller, sql: &str) -> Result<()> {
        let (ticket, turn) = to.enter(caller, sql, self.control.clone())?;
        self.ticket = Some(ticket);
        match turn {
            Some(turn) => self.run(to.wait(turn)).await,
            None => Ok(()),
        }
    }

    /// Runs a step until the deadline or cancellation. A panic in it fails only this query.
    pub async fn run<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let contained = AssertUnwindSafe(step).catch_unwind();
        let contained = contained.map(|outcome| outcome.unwrap_or_else(|_| Err(panicked())));
        // A step that is always ready would never meet the timer.
        let outcome = match self.control.check() {
            Ok(()) => self.control.guard(contained).await,
            Err(error) => Err(error),
        };
        outcome.map_err(|error| self.explain(error))
    }

    /// A query that was stopped may have noticed it as some other failure.
    fn explain(&self, error: Error) -> Error {
        let stopped = self.ticket.as_ref().and_then(Ticket::reason_for_stop);
        stopped.or_else(|| self.control.check().err().filter(is_deadline)).unwrap_or(error)
    }
}

fn is_deadline(error: &Error) -> bool {
    matches!(error, Error::Deadline)
}

pub fn panicked() -> Error {
    Error::Internal("internal error: the query panicked; the broker's stderr says where".into())
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.control.cancel();
    }
}

pub struct Running {
    answer: Answer,
    query: Arc<Query>,
    pub supervisor: Supervisor,
    arrived: Instant,
}

impl Running {
    pub fn new(
        answer: Answer,
        query: Arc<Query>,
        supervisor: Supervisor,
        arrived: Instant,
    ) -> Self {
        Self { answer, query, supervisor, arrived }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.answer.schema
    }

    pub fn allowance(&self) -> &Allowance {
        &self.query.allowance
    }

    /// The version read of each table. Later calls return nothing.
    pub fn take_versions(&mut self) -> HashMap<String, u64> {
        std::mem::take(&mut self.answer.versions)
    }

    /// The next rows. No rows are lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        consume_budget().await;
        self.supervisor.run(self.answer.batches.try_next()).await
    }

    /// Complete once `next` has returned `None`.
    pub fn stats(&self) -> QueryStats {
        let total_micros = self.arrived.elapsed().as_micros() as u64;
        QueryStats { plan_micros: self.answer.plan_micros, total_micros, ..self.query.stats() }
    }
}
