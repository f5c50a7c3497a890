//! Sorts any number of rows with DataFusion's external sort: on the threads that run SQL, inside
//! the load's memory budget, and in temporary files beyond that.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array},
    compute::{SortOptions, take_arrays},
    datatypes::{Field, Schema, SchemaRef},
};
use datafusion::{
    execution::{
        SendableRecordBatchStream, TaskContext, config::SessionConfig,
        runtime_env::RuntimeEnvBuilder,
    },
    physical_expr::{LexOrdering, PhysicalSortExpr, expressions::Column},
    physical_plan::{
        ExecutionPlan,
        sorts::sort::SortExec,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tamis_common::{Allowance, Error, Result, Spread};
use tokio::{runtime::Handle, sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::ReceiverStream;

use super::{periods::Clock, pieces};
use crate::sql::QueryMemory;

/// A merge holds about four batches of each of its runs, so with [`BATCHES_PER_MEMORY_LIMIT`] it
/// takes a quarter of the memory, and leaves the rest for the files that its rows go to.
const MAX_RUNS_PER_MERGE: usize = 32;
const BATCHES_PER_MEMORY_LIMIT: usize = 512;
/// DataFusion's default, past which larger batches gain nothing.
const MAX_BATCH_ROWS: usize = 8192;
/// The share of the memory limit that is set aside to merge rows on their way to a file.
const MERGE_SHARE: usize = 32;

/// By period, and then by the columns. With no columns, a period's rows stay in order.
#[derive(Clone)]
pub struct Order {
    pub clock: Option<Clock>,
    pub columns: Vec<usize>,
}

pub struct Sorter {
    order: Order,
    allowance: Allowance,
    runtime: Handle,
    rows: u64,
    /// From the first rows on.
    running: Option<(mpsc::Sender<RecordBatch>, Sorted)>,
}

/// The rows, in order. Dropping it stops the sort.
pub struct Sorted {
    /// Of the rows without their added keys.
    schema: SchemaRef,
    batches: mpsc::Receiver<RecordBatch>,
    task: JoinSet<Result<()>>,
}

impl Sorter {
    pub fn new(order: Order, allowance: Allowance, runtime: Handle) -> Self {
        Self { order, allowance, runtime, rows: 0, running: None }
    }

    /// `batch` has rows, and the same columns as all others since the last [`Self::take`].
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (schema, order, first_row) = (batch.schema(), self.order.clone(), self.rows);
        self.rows += batch.num_rows() as u64;
        let add_keys = move || order.with_keys(&batch, first_row);
        let (keyed, keys) = self.allowance.call(Spread::Serial, add_keys).await?;
        let (input, mut sorted) = match self.running.take() {
            Some(running) => running,
            None => self.start(schema, &keyed, &keys)?,
        };
        if input.send(keyed).await.is_err() {
            return sorted.next().await.and(Err(Error::Cancelled));
        }
        self.running = Some((input, sorted));
        Ok(())
    }

    /// The rows so far, if there are any.
    pub fn take(&mut self) -> Option<Sorted> {
        self.running.take().map(|(_, sorted)| sorted)
    }

    fn start(
        &self,
        schema: SchemaRef,
        sample: &RecordBatch,
        keys: &[usize],
    ) -> Result<(mpsc::Sender<RecordBatch>, Sorted)> {
        let ((input, unsorted), (output, batches)) = (mpsc::channel(1), mpsc::channel(1));
        let (plan, context) = (plan(sample.schema(), unsorted, keys)?, self.context(sample)?);
        let sort = async move {
            let mut sorted = plan.execute(0, Arc::new(context))?;
            while let Some(batch) = sorted.try_next().await? {
                output.send(batch).await.map_err(|_| Error::Cancelled)?;
            }
            Ok(())
        };
        let mut task = JoinSet::new();
        task.spawn_on(sort, &self.runtime);
        Ok((input, Sorted { schema, batches, task }))
    }

    fn context(&self, sample: &RecordBatch) -> Result<TaskContext> {
        let limit_bytes = self.allowance.budget.pool.limit_bytes();
        let row_bytes = pieces::size_bytes(sample) / sample.num_rows();
        let batch_rows =
            (limit_bytes / BATCHES_PER_MEMORY_LIMIT / row_bytes).clamp(1, MAX_BATCH_ROWS);
        let config = SessionConfig::new().with_batch_size(batch_rows);
        let merge_bytes = config.options().execution.sort_spill_reservation_bytes;
        let config =
            config.with_sort_spill_reservation_bytes(merge_bytes.min(limit_bytes / MERGE_SHARE));
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(QueryMemory::new(&self.allowance.budget)))
            .with_max_temp_directory_size(u64::MAX)
            .with_max_spill_merge_fan_in(MAX_RUNS_PER_MERGE)
            .build_arc()?;
        Ok(TaskContext::default().with_session_config(config).with_runtime(environment))
    }
}

impl Sorted {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.batches.recv().await else {
            self.task.join_next().await.transpose()?.transpose()?;
            return Ok(None);
        };
        let columns = batch.columns()[..self.schema.fields().len()].to_vec();
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

impl Order {
    /// The rows, followed by the keys that they lack, and the positions of all keys.
    fn with_keys(&self, batch: &RecordBatch, first_row: u64) -> Result<(RecordBatch, Vec<usize>)> {
        // A copy, since a slice would keep its whole message in memory.
        let all_rows = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
        let mut columns = take_arrays(batch.columns(), &all_rows, None)?;
        let mut add = |key: ArrayRef| {
            columns.push(key);
            columns.len() - 1
        };
        let mut keys = Vec::new();
        if let Some(clock) = self.clock {
            keys.push(add(Arc::new(clock.periods(batch)?)));
        }
        keys.extend(&self.columns);
        if self.columns.is_empty() {
            let numbers = first_row..first_row + batch.num_rows() as u64;
            keys.push(add(Arc::new(UInt64Array::from_iter_values(numbers))));
        }
        let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
        let schema = Schema::new(columns.iter().map(field).collect::<Vec<_>>());
        Ok((RecordBatch::try_new(Arc::new(schema), columns)?, keys))
    }
}

fn plan(schema: SchemaRef, rows: mpsc::Receiver<RecordBatch>, keys: &[usize]) -> Result<SortExec> {
    let nulls_last = SortOptions { descending: false, nulls_first: false };
    let key =
        |&column: &usize| PhysicalSortExpr::new(Arc::new(Column::new("", column)), nulls_last);
    let order = LexOrdering::new(keys.iter().map(key));
    let order = order.ok_or_else(|| Error::Internal("a sort has no keys".into()))?;
    let input = Arc::new(Input { schema: schema.clone(), rows: Mutex::new(Some(rows)) });
    let scan = StreamingTableExec::try_new(schema, vec![input], None, [], false, None)?;
    Ok(SortExec::new(order, Arc::new(scan)))
}

#[derive(Debug)]
struct Input {
    schema: SchemaRef,
    rows: Mutex<Option<mpsc::Receiver<RecordBatch>>>,
}

impl PartitionStream for Input {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = stream::iter(self.rows.lock().take()).flat_map(ReceiverStream::new);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows.map(Ok)))
    }
}
