//! The analyzer rules that put the exact functions into a plan.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::{
    common::{
        DFSchema, Result,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    logical_expr::{
        BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, Operator, Projection, SortExpr,
        binary_expr, cast, expr_rewriter::NamePreserver, utils::merge_schema,
    },
    optimizer::{AnalyzerRule, analyzer::type_coercion::TypeCoercion},
};

use super::{checked::Arithmetic, concat, floats, group_concat, growth, lists, reals};

/// Runs before `TypeCoercion`. Picks the types of some comparisons, keeps NULL from matching in
/// lists, and spells GROUP_CONCAT as STRING_AGG.
pub fn exact_coercion() -> Arc<dyn AnalyzerRule + Send + Sync> {
    Arc::new(Rule::Coercion)
}

/// Runs after `TypeCoercion`. Makes integer overflow an error, and NaN the greatest float, and
/// checks the size of what operators make.
pub fn exact_arithmetic() -> Arc<dyn AnalyzerRule + Send + Sync> {
    Arc::new(Rule::Arithmetic)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Coercion,
    Arithmetic,
}

impl AnalyzerRule for Rule {
    fn name(&self) -> &str {
        match self {
            Self::Coercion => "exact_coercion",
            Self::Arithmetic => "exact_arithmetic",
        }
    }

    fn analyze(&self, mut plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if *self == Self::Arithmetic {
            plan = match reals::retype_outer_references(plan)? {
                stale if stale.transformed => TypeCoercion::new().analyze(stale.data, config)?,
                same => same.data,
            };
        }
        Ok(plan.transform_up_with_subqueries(|node| self.rewrite_node(node))?.data)
    }
}

impl Rule {
    /// No rewrite changes the name of an output. Only `Coercion` may change a type, and
    /// `TypeCoercion` then works the schemas out again.
    fn rewrite_node(self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let schema = input_schema(&node);
        let types = Types(&schema);
        match self {
            Self::Coercion => rewrite_parts(node, |expr| {
                group_concat::rewrite(expr, &schema)?
                    .transform_data(|expr| Ok(types.coerce_comparison(expr)))
            })?
            .transform_data(reals::widen_node)?
            .transform_data(lists::rewrite_node),
            Self::Arithmetic => {
                let mut node = rewrite_parts(node, |expr| Ok(types.make_exact(expr)))?;
                if let LogicalPlan::Sort(sort) = &mut node.data {
                    let keys = sort.expr.iter_mut().map(|key| &mut key.expr);
                    node.transformed |= types.make_all_sortable(keys);
                }
                Ok(node)
            }
        }
    }
}

/// The columns that a node's expressions can refer to.
pub(super) fn input_schema(node: &LogicalPlan) -> Arc<DFSchema> {
    match &node.inputs()[..] {
        [] => Arc::clone(node.schema()),
        [only] => Arc::clone(only.schema()),
        many => Arc::new(merge_schema(many)),
    }
}

/// Rewrites every part of a node's expressions, from the leaves up. Outputs keep their names.
pub(super) fn rewrite_parts(
    node: LogicalPlan,
    rewrite_part: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let is_sort = matches!(node, LogicalPlan::Sort(_));
    let rewrite = |expr: Expr| {
        let name = (!is_sort).then(|| names.save(&expr));
        let rewritten = expr.transform_up(&rewrite_part)?;
        Ok(match name {
            Some(name) if rewritten.transformed => rewritten.update_data(|e| name.restore(e)),
            _ => rewritten,
        })
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(rewrite),
        _ => rewrite(expr),
    })
}

/// The outputs of `input` under their own names, with `change` applied to those at `positions`.
pub(super) fn map_outputs(
    input: Arc<LogicalPlan>,
    positions: &[usize],
    change: impl Fn(Expr) -> Expr,
) -> Result<LogicalPlan> {
    let outputs = input.schema().columns().into_iter().enumerate().map(|(position, column)| {
        if !positions.contains(&position) {
            return Expr::Column(column);
        }
        change(Expr::Column(column.clone())).alias_qualified(column.relation, column.name)
    });
    Projection::try_new(outputs.collect(), input).map(LogicalPlan::Projection)
}

#[derive(Clone, Copy)]
pub(super) struct Types<'a>(pub &'a DFSchema);

impl Types<'_> {
    /// An expression without a type is left for DataFusion to refuse.
    fn is(self, expr: &Expr, test: impl Fn(&DataType) -> bool) -> bool {
        expr.get_type(self.0).is_ok_and(|data_type| test(&data_type))
    }

    pub fn is_float(self, expr: &Expr) -> bool {
        self.is(expr, DataType::is_floating)
    }

    /// Picks a comparison's type where DataFusion's choice would lose something.
    fn coerce_comparison(self, mut expr: Expr) -> Transformed<Expr> {
        let has_new_type = reals::widen_results(&mut expr, self.0);
        let mut sides: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
                vec![left, right]
            }
            Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
            Expr::InList(list) => [&mut *list.expr].into_iter().chain(&mut list.list).collect(),
            Expr::Case(case) if case.expr.is_some() => compared_by(case).collect(),
            other => {
                let changed = reals::widen_within(other, self.0);
                return Transformed::new_transformed(expr, changed || has_new_type);
            }
        };
        let changed = reals::widen_sides(&mut sides, self.0) || self.keep_microseconds(&mut sides);
        Transformed::new_transformed(expr, changed || has_new_type)
    }

    /// DataFusion would compare a timestamp with a date or a text in nanoseconds, which cannot
    /// hold `'9999-12-31'`.
    fn keep_microseconds(self, sides: &mut [&mut Expr]) -> bool {
        let coarse = sides.iter().find_map(|side| match side.get_type(self.0) {
            Ok(DataType::Timestamp(unit, zone)) if unit != TimeUnit::Nanosecond => Some(zone),
            _ => None,
        });
        let Some(zone) = coarse else { return false };
        let is_converted = |from: &DataType| from.is_string() || *from == DataType::Date32;
        let to = DataType::Timestamp(TimeUnit::Microsecond, zone);
        let converted = sides.iter_mut().filter(|side| self.is(side, is_converted));
        converted.map(|side| **side = cast(std::mem::take(*side), to.clone())).count() > 0
    }

    fn make_exact(self, mut expr: Expr) -> Transformed<Expr> {
        let changed = match &mut expr {
            // These compare bits.
            Expr::Case(case) if case.expr.is_some() => self.make_all_sortable(compared_by(case)),
            Expr::ScalarFunction(call) if is_search(call.name()) => {
                self.make_all_sortable(call.args.iter_mut())
            }
            // Syntax such as `[a, b]` and `OVERLAY` does not look its function up by name.
            Expr::ScalarFunction(call) => {
                let bounded = growth::bounded(Arc::clone(&call.func));
                !Arc::ptr_eq(&std::mem::replace(&mut call.func, bounded), &call.func)
            }
            _ => false,
        };
        let mut exact = self.replace_operation(expr);
        exact.transformed |= changed;
        exact
    }

    fn replace_operation(self, expr: Expr) -> Transformed<Expr> {
        let is_integer = |expr: &Expr| self.is(expr, DataType::is_integer);
        let is_float = |expr: &Expr| self.is_float(expr);
        Transformed::yes(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
                match checked(op) {
                    Some(checked) if is_integer(&right) && is_integer(&left) => {
                        checked.call(vec![*left, *right])
                    }
                    _ if is_float(&right) && is_float(&left) => {
                        let (left, right) = (floats::any_nan(*left), floats::any_nan(*right));
                        floats::one_nan(binary_expr(left, op, right))
                    }
                    _ => return Transformed::no(binary_expr(*left, op, *right)),
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
                concat(*left, *right)
            }
            Expr::Negative(value) if is_integer(&value) => Arithmetic::Negate.call(vec![*value]),
            _ if self.may_make_nan(&expr) && is_float(&expr) => floats::one_nan(expr),
            Expr::WindowFunction(mut window) => {
                let params = &mut window.params;
                let order = params.order_by.iter_mut().map(|sort| &mut sort.expr);
                let changed = self.make_all_sortable(order.chain(&mut params.partition_by));
                return Transformed::new_transformed(Expr::WindowFunction(window), changed);
            }
            // With DISTINCT, the order has to be spelled exactly as an argument is.
            Expr::AggregateFunction(mut call) if !call.params.distinct => {
                let order: &mut [SortExpr] = match call.func.supports_within_group_clause() {
                    true => &mut [],
                    false => &mut call.params.order_by,
                };
                let changed = self.make_all_sortable(order.iter_mut().map(|sort| &mut sort.expr));
                return Transformed::new_transformed(Expr::AggregateFunction(call), changed);
            }
            other => return Transformed::no(other),
        })
    }

    fn may_make_nan(self, expr: &Expr) -> bool {
        match expr {
            Expr::Negative(_) => true,
            Expr::Cast(cast) => self.is(&cast.expr, DataType::is_string),
            Expr::TryCast(cast) => self.is(&cast.expr, DataType::is_string),
            Expr::ScalarFunction(call) => !call.args.is_empty() && call.name() != "date_part",
            _ => false,
        }
    }

    /// Whether it changed `key`.
    fn make_sortable(self, key: &mut Expr) -> bool {
        let has_floats = |data_type: &DataType| match data_type {
            DataType::List(element) => element.data_type().is_floating(),
            other => other.is_floating(),
        };
        let is_needed = self.is(key, has_floats) && !floats::is_sort_key(key);
        if is_needed {
            *key = floats::sort_key(floats::any_nan(std::mem::take(key)));
        }
        is_needed
    }

    pub fn make_all_sortable<'e>(self, keys: impl Iterator<Item = &'e mut Expr>) -> bool {
        keys.fold(false, |changed, key| self.make_sortable(key) | changed)
    }
}

/// `x` and each `y` of `CASE x WHEN y`.
fn compared_by(case: &mut Case) -> impl Iterator<Item = &mut Expr> {
    let whens = case.when_then_expr.iter_mut().map(|(when, _)| when);
    case.expr.iter_mut().chain(whens).map(|side| &mut **side)
}

/// Whether the function looks for one argument in another.
fn is_search(function: &str) -> bool {
    function == "nullif"
        || function.starts_with("array_has")
        || function.starts_with("array_position")
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn checked(operator: Operator) -> Option<Arithmetic> {
    match operator {
        Operator::Plus => Some(Arithmetic::Add),
        Operator::Minus => Some(Arithmetic::Subtract),
        Operator::Multiply => Some(Arithmetic::Multiply),
        _ => None,
    }
}
