//! The rows of a fragment, as a leaf of DataFusion's plan.

use std::{fmt, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::{
    catalog::{Session, TableProvider},
    common::{DataFusionError, Result, Statistics, stats::Precision, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableType},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::TryStreamExt;

use crate::sql::plan::Run;

/// A guess at how many rows a filter, or a grouping, leaves one of.
const REDUCTION: u64 = 8;

/// Good enough to tell which side of a join to hold in memory.
pub fn estimated_rows(run: &Run, fragment: usize) -> u64 {
    let pushed = &run.plan.fragments[fragment];
    let fragment = &pushed.program.fragment;
    let rows =
        run.snapshots[pushed.table].rows() / if fragment.filter.is_some() { REDUCTION } else { 1 };
    let rows = match &fragment.grouping {
        Some(grouping) if grouping.keys.is_empty() => 1,
        Some(_) => rows / REDUCTION,
        None => rows,
    };
    rows.min(fragment.limit.unwrap_or(u64::MAX)).max(1)
}

#[derive(Clone)]
pub struct FragmentScan {
    run: Run,
    fragment: usize,
    properties: Arc<PlanProperties>,
}

impl FragmentScan {
    pub fn new(run: Run, fragment: usize, schema: SchemaRef) -> Self {
        let (columns, partitions) =
            (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
        let properties = PlanProperties::new(
            columns,
            partitions,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { run, fragment, properties: Arc::new(properties) }
    }
}

impl fmt::Debug for FragmentScan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "fragment_{}", self.fragment + 1)
    }
}

impl DisplayAs for FragmentScan {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

#[async_trait::async_trait]
impl TableProvider for FragmentScan {
    fn schema(&self) -> SchemaRef {
        ExecutionPlan::schema(self)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    /// The fragment has already selected the columns and the rows.
    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(self.clone()))
    }
}

impl ExecutionPlan for FragmentScan {
    fn name(&self) -> &str {
        "FragmentScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = ExecutionPlan::schema(self);
        let batches = self.run.scan(self.fragment, schema.clone()).map_err(DataFusionError::from);
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(estimated_rows(&self.run, self.fragment) as usize);
        Ok(Arc::new(Statistics::new_unknown(&ExecutionPlan::schema(self)).with_num_rows(rows)))
    }
}
