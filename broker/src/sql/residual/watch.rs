//! Makes DataFusion's operators heed the deadline. On their own they yield only when they read
//! from a leaf, which a join may not do for hours.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{array::RecordBatch, datatypes::DataType};
use datafusion::{
    common::{
        Result,
        tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
        utils::memory::get_record_batch_memory_size,
    },
    execution::{SendableRecordBatchStream, TaskContext, memory_pool::MemoryConsumer},
    logical_expr::{
        ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    },
    physical_expr::PhysicalExpr,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, coop::make_cooperative,
        stream::RecordBatchStreamAdapter, windows::WindowAggExec,
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use tamis_common::Control;

/// Checks the deadline after each batch of each operator, and starts none until it is read.
pub fn every_step(
    plan: Arc<dyn ExecutionPlan>,
    control: &Arc<Control>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let watch_inputs = |node: Arc<dyn ExecutionPlan>| {
        let is_held = node.is::<WindowAggExec>();
        node.map_children(|input| {
            Ok(Transformed::yes(Arc::new(Watch { input, control: control.clone(), is_held }) as _))
        })
    };
    plan.transform_up(watch_inputs).data()
}

/// Checks the deadline whenever a join tests `condition`, since it may go on without a match.
pub fn condition(condition: Expr, control: &Arc<Control>) -> Expr {
    let signature = Signature::any(1, Volatility::Volatile);
    ScalarUDF::from(WatchedCondition { control: control.clone(), signature }).call(vec![condition])
}

#[derive(Debug)]
struct Watch {
    input: Arc<dyn ExecutionPlan>,
    control: Arc<Control>,
    /// The reader keeps all the rows without reserving memory, so this does it.
    is_held: bool,
}

impl DisplayAs for Watch {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for Watch {
    fn name(&self) -> &str {
        "Watch"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: inputs.swap_remove(0),
            control: self.control.clone(),
            is_held: self.is_held,
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        /// The rows, and the one batch that they are joined into.
        const HELD_COPIES: usize = 2;
        let held =
            self.is_held.then(|| MemoryConsumer::new("window").register(context.memory_pool()));
        let control = self.control.clone();
        // Some operators start their inputs at once, before the joins above them have any keys.
        let input = self.input.clone();
        let batches = stream::once(async move { input.execute(partition, context) }).try_flatten();
        let checked = batches.map(move |batch: Result<RecordBatch>| {
            control.check()?;
            if let (Some(held), Ok(batch)) = (&held, &batch) {
                held.try_grow(HELD_COPIES * bytes_of(batch))?;
            }
            batch
        });
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), checked))))
    }
}

/// A batch may be a slice of a larger one, and then counts only for its own rows.
fn bytes_of(batch: &RecordBatch) -> usize {
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    sizes.sum::<Result<usize, _>>().unwrap_or_else(|_| get_record_batch_memory_size(batch))
}

#[derive(Debug)]
struct WatchedCondition {
    control: Arc<Control>,
    signature: Signature,
}

impl PartialEq for WatchedCondition {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.control, &other.control)
    }
}

impl Eq for WatchedCondition {}

impl Hash for WatchedCondition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.control).hash(state);
    }
}

impl ScalarUDFImpl for WatchedCondition {
    fn name(&self) -> &str {
        "watched"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.control.check()?;
        Ok(call.args.swap_remove(0))
    }
}
