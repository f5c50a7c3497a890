//! A fragment under construction, which takes in one plan node after another, from the scan up.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::{DFSchema, tree_node::TreeNode},
    logical_expr::{
        Expr, ExprSchemable, FetchType, Limit, LogicalPlan, SkipType, SortExpr,
        utils::{conjunction, split_conjunction},
    },
};
use prost::Message;
use tamis_common::{
    Result, catalog::Snapshot, expr::to_wire, functions::is_operand, program::Program,
};
use tamis_proto::internal::{self, Fragment, Operation, Operator, SortKey, expr::Kind};

use super::{aggregate, column, source_of};
use crate::sql::{context::Stored, plan::Pushed};

/// Servers sort their best rows in one step, which this keeps short.
const MOST_SORTED_ROWS: usize = 256 << 10;

/// A column's expression is copied to each use, so stacked projections could double it each time.
const MAX_COPIED_BYTES: usize = 64 << 10;

pub struct Draft<'a> {
    pub table: usize,
    snapshot: &'a Snapshot,
    pub fragment: Fragment,
    /// For each output, whether it may be evaluated again by whatever uses it.
    is_repeatable: Vec<bool>,
    skip: u64,
}

/// Translates expressions over one node's columns into expressions over a draft's inputs.
pub struct Scope<'a> {
    draft: &'a Draft<'a>,
    schema: &'a DFSchema,
}

impl Scope<'_> {
    fn condition(&self, expr: &Expr) -> Option<internal::Expr> {
        to_wire(expr, &|name| {
            let position = self.schema.maybe_index_of_column(name)?;
            self.draft.is_repeatable[position]
                .then(|| self.draft.fragment.outputs[position].clone())
        })
    }

    /// Only a filter may hold operands.
    pub fn value(&self, expr: &Expr) -> Option<internal::Expr> {
        if expr.exists(|part| Ok(is_operand(part))).ok()? { None } else { self.condition(expr) }
    }

    pub fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.schema).ok()
    }

    /// A value of a type that servers can group and aggregate.
    pub fn key(&self, expr: &Expr) -> Option<internal::Expr> {
        let data_type = self.type_of(expr)?;
        // Servers tell lists apart by their bytes, in which the two zeros differ.
        if matches!(&data_type, DataType::List(item) if item.data_type().is_floating()) {
            return None;
        }
        tamis_vector::Kind::of(&data_type).ok()?;
        self.value(expr)
    }

    pub fn sort_key(&self, key: &SortExpr) -> Option<SortKey> {
        // Lists are not stored in SQL's order.
        if self.type_of(&key.expr)?.is_nested() {
            return None;
        }
        Some(SortKey {
            value: Some(self.key(tamis_common::functions::sorted_value(&key.expr))?),
            descending: !key.asc,
            nulls_first: key.nulls_first,
        })
    }
}

pub fn all_of(mut conditions: Vec<internal::Expr>) -> Option<internal::Expr> {
    if conditions.len() <= 1 {
        return conditions.pop();
    }
    let operation = Operation { operator: Operator::And.into(), arguments: conditions };
    Some(internal::Expr { kind: Some(Kind::Operation(operation)) })
}

impl<'a> Draft<'a> {
    /// The draft that does the work of `node`, and the part of its condition that is left over if
    /// `node` is a filter.
    pub fn of(node: &LogicalPlan, tables: &'a [Arc<Snapshot>]) -> Option<(Self, Option<Expr>)> {
        if let LogicalPlan::TableScan(scan) = node {
            let table = source_of::<Stored>(scan)?.number;
            let all = || (0..tables[table].schema.fields().len()).collect();
            let outputs: Vec<_> =
                scan.projection.clone().unwrap_or_else(all).into_iter().map(column).collect();
            let is_repeatable = vec![true; outputs.len()];
            let fragment = Fragment { outputs, ..Fragment::default() };
            return Some((
                Self { table, snapshot: &tables[table], fragment, is_repeatable, skip: 0 },
                None,
            ));
        }
        let [input] = node.inputs()[..] else { return None };
        let (mut draft, None) = Self::of(input, tables)? else { return None };
        let scope = Scope { draft: &draft, schema: input.schema() };
        let is_cut = draft.fragment.limit.is_some() || draft.skip > 0;
        match node {
            LogicalPlan::SubqueryAlias(_) => {}
            LogicalPlan::Projection(projection) => {
                let outputs =
                    projection.expr.iter().map(|expr| scope.value(expr)).collect::<Option<_>>()?;
                draft.set_outputs(outputs, projection.expr.iter().map(Expr::is_volatile));
            }
            LogicalPlan::Filter(filter) if !is_cut => {
                return draft.filtered(&filter.predicate, input.schema());
            }
            LogicalPlan::Aggregate(aggregation) if !is_cut && draft.fragment.grouping.is_none() => {
                let (grouping, outputs) = aggregate::lower(aggregation, &scope)?;
                draft.fragment.grouping = Some(grouping);
                draft.set_outputs(outputs, std::iter::repeat(false));
            }
            LogicalPlan::Sort(sort)
                if !is_cut && sort.fetch.is_some_and(|fetch| fetch <= MOST_SORTED_ROWS) =>
            {
                draft.fragment.order =
                    sort.expr.iter().map(|key| scope.sort_key(key)).collect::<Option<_>>()?;
                draft.fragment.limit = sort.fetch.map(|fetch| fetch as u64);
            }
            LogicalPlan::Limit(limit) => draft.cut(limit)?,
            _ => return None,
        }
        Some((draft, None))
    }

    fn set_outputs(
        &mut self,
        outputs: Vec<internal::Expr>,
        is_volatile: impl Iterator<Item = bool>,
    ) {
        let is_repeatable = |(output, is_volatile): (&internal::Expr, bool)| {
            !is_volatile && output.encoded_len() <= MAX_COPIED_BYTES
        };
        self.is_repeatable = outputs.iter().zip(is_volatile).map(is_repeatable).collect();
        self.fragment.outputs = outputs;
    }

    fn filtered(mut self, predicate: &Expr, schema: &DFSchema) -> Option<(Self, Option<Expr>)> {
        let scope = Scope { draft: &self, schema };
        let (mut pushed, mut left) = (Vec::new(), Vec::new());
        for conjunct in split_conjunction(predicate) {
            match if self.fragment.grouping.is_some() {
                scope.value(conjunct)
            } else {
                scope.condition(conjunct)
            } {
                Some(wire) => pushed.push(wire),
                None => left.push(conjunct.clone()),
            }
        }
        if pushed.is_empty() {
            return None;
        }
        let condition = match &mut self.fragment.grouping {
            Some(grouping) => &mut grouping.having,
            None => &mut self.fragment.filter,
        };
        *condition = all_of(condition.take().into_iter().chain(pushed).collect());
        Some((self, conjunction(left)))
    }

    fn cut(&mut self, limit: &Limit) -> Option<()> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?)
        else {
            return None;
        };
        self.skip = self.skip.checked_add(skip as u64)?;
        let end = fetch.map(|fetch| self.skip.saturating_add(fetch as u64));
        self.fragment.limit = self.fragment.limit.into_iter().chain(end).min();
        Some(())
    }

    pub fn finish(self) -> Result<Pushed> {
        let program = Arc::new(Program::new(self.fragment, &self.snapshot.schema)?);
        Ok(Pushed { table: self.table, program, skip: self.skip })
    }
}
