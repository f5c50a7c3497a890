//! Replaces the largest parts of a plan that servers can run with fragments.

mod aggregate;
mod draft;

use std::{any::Any, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::{
    common::tree_node::Transformed,
    logical_expr::{Filter, LogicalPlan, TableScan, TableScanBuilder, TableSource},
};
use tamis_common::{Control, Result, catalog::Snapshot};
use tamis_proto::internal::{self, Fragment, expr::Kind};

use super::plan::Pushed;
pub use aggregate::position_in;
use draft::Draft;
pub use draft::all_of;

pub struct Lowered {
    /// Its leaves read fragments instead of tables.
    pub plan: LogicalPlan,
    pub fragments: Vec<Pushed>,
}

/// Stands for the rows of a fragment.
pub struct FragmentSource {
    pub number: usize,
    schema: SchemaRef,
}

impl TableSource for FragmentSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

pub fn source_of<T: TableSource>(scan: &TableScan) -> Option<&T> {
    (&*scan.source as &dyn Any).downcast_ref()
}

pub fn column(position: usize) -> internal::Expr {
    internal::Expr { kind: Some(Kind::Column(position as u32)) }
}

impl Lowered {
    pub fn is_one_fragment(&self) -> bool {
        matches!(self.plan, LogicalPlan::TableScan(_))
    }
}

pub fn lower(plan: LogicalPlan, tables: &[Arc<Snapshot>], control: &Control) -> Result<Lowered> {
    let mut fragments = Vec::new();
    // From the top down, so that the first part that fits is the largest.
    let plan = plan.transform_down_with_subqueries(|node| {
        control.check()?;
        let Some((draft, unpushed)) = Draft::of(&node, tables) else {
            return Ok(Transformed::no(node));
        };
        match draft.finish() {
            Ok(fragment) => fragments.push(fragment),
            Err(error) if node.inputs().is_empty() => return Err(error.into()),
            Err(_) => return Ok(Transformed::no(node)),
        }
        let source =
            FragmentSource { number: fragments.len() - 1, schema: node.schema().inner().clone() };
        let scan = Arc::new(LogicalPlan::TableScan(scan_of(source, &node)?));
        Ok(Transformed::yes(match unpushed {
            Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, scan)?),
            None => Arc::unwrap_or_clone(scan),
        }))
    })?;
    Ok(Lowered { plan: plan.data, fragments })
}

/// The part of `node`'s work that servers could do, if that is all of it.
pub fn fragment_of(node: &LogicalPlan, tables: &[Arc<Snapshot>]) -> Option<(usize, Fragment)> {
    let (draft, None) = Draft::of(node, tables)? else { return None };
    Some((draft.table, draft.fragment))
}

/// A scan with the columns of `node`, under the same qualifiers.
fn scan_of(source: FragmentSource, node: &LogicalPlan) -> Result<TableScan> {
    let name = format!("fragment_{}", source.number + 1);
    // The builder refuses columns that only their qualifiers tell apart, so it is shown none.
    let scan =
        TableScanBuilder::new(name, Arc::new(source)).with_projection(Some(Vec::new())).build()?;
    Ok(TableScan { projection: None, projected_schema: node.schema().clone(), ..scan })
}
