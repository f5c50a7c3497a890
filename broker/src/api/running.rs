//! A query that has been planned, and the watch kept over each of its steps.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Instant};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::{FutureExt, TryStreamExt};
use tamis_common::{Allowance, Control, Error, Result};
use tamis_proto::v1::QueryStats;
use tokio::task::coop::consume_budget;

use super::{
    admission::{Admission, Ticket},
    gateway::Call,
    observe::Observer,
};
use crate::{query::ScanReport, sql::Answer};

/// Holds a query's slot. Dropping it cancels whatever is left of the query, and reports on it.
pub struct Supervisor {
    control: Arc<Control>,
    ticket: Option<Ticket>,
    pub(super) observer: Observer,
}

impl Supervisor {
    pub fn new(observer: Observer) -> Self {
        Self { control: observer.query.allowance.control.clone(), ticket: None, observer }
    }

    pub async fn admit(&mut self, to: &Arc<Admission>) -> Result<()> {
        let Call { caller, sql, .. } = &self.observer.call;
        let entered = to.enter(caller, sql, self.control.clone());
        let (ticket, turn) = entered.inspect_err(|error| self.note_failure(error))?;
        self.observer.id = Some(ticket.id);
        self.ticket = Some(ticket);
        let Some(turn) = turn else { return Ok(()) };
        let (started, span) = (Instant::now(), self.observer.query.span.child("queue"));
        let outcome = span.around(self.run(to.wait(turn))).await;
        self.observer.queued = started.elapsed();
        outcome
    }

    /// Tells telemetry of a failure that did not come from [`Self::run`].
    pub fn note_failure(&self, error: &Error) {
        self.observer.note_failure(error);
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
        outcome.map_err(|error| self.explain(error)).inspect_err(|error| self.note_failure(error))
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
    pub supervisor: Supervisor,
}

impl Running {
    pub fn new(answer: Answer, mut supervisor: Supervisor) -> Self {
        supervisor.observer.plan_micros = Some(answer.plan_micros);
        Self { answer, supervisor }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.answer.schema
    }

    pub fn allowance(&self) -> &Allowance {
        &self.supervisor.observer.query.allowance
    }

    /// The version read of each table. Later calls return nothing.
    pub fn take_versions(&mut self) -> HashMap<String, u64> {
        std::mem::take(&mut self.answer.versions)
    }

    /// The next rows. No rows are lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        consume_budget().await;
        let batch = self.supervisor.run(self.answer.batches.try_next()).await?;
        self.supervisor.observer.is_complete = batch.is_none();
        Ok(batch)
    }

    /// Complete once `next` has returned `None`.
    pub fn stats(&self) -> QueryStats {
        self.supervisor.observer.stats()
    }

    /// How each fragment ran. Complete once `next` has returned `None`.
    pub fn scans(&self) -> Vec<ScanReport> {
        self.supervisor.observer.query.scans.lock().clone()
    }
}
