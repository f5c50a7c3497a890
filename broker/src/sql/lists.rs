//! What DataFusion's planner lacks for lists: `&&`, and joining a table to its own lists' items.

use std::sync::Arc;

use datafusion::{
    common::{
        Column, DFSchema, NullHandling, Result as PlanResult,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    functions_nested::expr_fn::array_has_any,
    logical_expr::{
        Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, Unnest, lit,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    sql::sqlparser::ast::BinaryOperator,
};
use tamis_common::{Error, Result};

#[derive(Debug)]
pub struct Overlap;

impl ExprPlanner for Overlap {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> PlanResult<PlannerResult<RawBinaryExpr>> {
        Ok(match expr.op {
            BinaryOperator::PGOverlap => {
                PlannerResult::Planned(array_has_any(expr.left, expr.right))
            }
            _ => PlannerResult::Original(expr),
        })
    }
}

/// Turns `t JOIN unnest(t.list)` into an unnest of `t`'s own rows.
pub fn unnest_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
        Ok(unnest_join(join)?.map_or(Transformed::no(node), Transformed::yes))
    })?;
    rewritten.data.apply_with_subqueries(|node| match node {
        LogicalPlan::Unnest(unnest) if lists_of(unnest).is_some_and(is_correlated) => {
            let text = "a list of an outer row can be unnested only by `FROM t, unnest(list)`, \
                        `JOIN unnest(list)` or `LEFT JOIN unnest(list) ON TRUE`";
            Err(Error::Invalid(text.into()).into())
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(rewritten.data)
}

fn is_correlated(lists: &Projection) -> bool {
    lists.expr.iter().any(Expr::contains_outer)
}

/// The lists, if `unnest` reads nothing else.
fn lists_of(unnest: &Unnest) -> Option<&Projection> {
    let LogicalPlan::Projection(lists) = &*unnest.input else { return None };
    let is_alone = matches!(&*lists.input, LogicalPlan::EmptyRelation(one) if one.produce_one_row);
    (is_alone && lists.expr.len() == unnest.list_type_columns.len()).then_some(lists)
}

/// The unnest whose outputs `plan` only renames, and which of them each of its columns is.
fn renamed_unnest(plan: &LogicalPlan) -> Option<(&Unnest, Vec<usize>)> {
    match plan {
        LogicalPlan::Unnest(unnest) => Some((unnest, (0..unnest.schema.fields().len()).collect())),
        LogicalPlan::Subquery(subquery) => renamed_unnest(&subquery.subquery),
        LogicalPlan::SubqueryAlias(alias) => renamed_unnest(&alias.input),
        LogicalPlan::Projection(projection) => {
            let (unnest, inputs) = renamed_unnest(&projection.input)?;
            let source = |expr: &Expr| {
                let Expr::Column(column) = expr.clone().unalias_nested().data else { return None };
                Some(inputs[projection.input.schema().maybe_index_of_column(&column)?])
            };
            Some((unnest, projection.expr.iter().map(source).collect::<Option<_>>()?))
        }
        _ => None,
    }
}

fn unnest_join(join: &Join) -> PlanResult<Option<LogicalPlan>> {
    let condition = join.filter.clone().filter(|condition| *condition != lit(true));
    let null_handling = match (join.join_type, &condition, &join.on[..]) {
        (JoinType::Inner, _, []) => NullHandling::Drop,
        (JoinType::Left, None, []) => NullHandling::PreserveAndExpandEmpty,
        _ => return Ok(None),
    };
    let Some((unnest, sources)) = renamed_unnest(&join.right) else { return Ok(None) };
    let Some(lists) = lists_of(unnest).filter(|lists| is_correlated(lists)) else {
        return Ok(None);
    };
    let left = join.left.schema();
    let of_left = |expr| match expr {
        Expr::OuterReferenceColumn(_, column) if left.has_column(&column) => {
            Ok(Transformed::yes(Expr::Column(column)))
        }
        other => Ok(Transformed::no(other)),
    };
    let mut inputs: Vec<_> = left.columns().into_iter().map(Expr::Column).collect();
    let mut outputs = inputs.clone();
    for list in &lists.expr {
        inputs.push(list.clone().transform(of_left)?.data);
    }
    for (source, name) in sources.into_iter().zip(join.right.schema().columns()) {
        let item = Expr::Column(Column::from(unnest.schema.qualified_field(source)));
        outputs.push(item.alias_qualified(name.relation, name.name));
    }
    let options = unnest.options.clone().with_null_handling(null_handling);
    let rows = LogicalPlanBuilder::from(Arc::clone(&join.left))
        .project(inputs)?
        .unnest_columns_with_options(unnest.exec_columns.clone(), options)?
        .project(outputs)?;
    match condition {
        Some(condition) => rows.filter(condition)?.build().map(Some),
        None => rows.build().map(Some),
    }
}
