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
        BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, binary_expr, cast,
        expr_rewriter::NamePreserver, utils::merge_schema,
    },
    optimizer::AnalyzerRule,
};

use super::{checked::Arithmetic, floats, group_concat};

/// Runs before `TypeCoercion`. Picks the types of some comparisons, and spells GROUP_CONCAT as
/// STRING_AGG.
pub fn exact_coercion() -> Arc<dyn AnalyzerRule + Send + Sync> {
    Arc::new(Rule::Coercion)
}

/// Runs after `TypeCoercion`. Makes integer overflow an error, and NaN the greatest float.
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

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|node| self.rewrite_node(node))?.data)
    }
}

impl Rule {
    /// No rewrite changes the name or the type of an output, so the schemas stay right.
    fn rewrite_node(self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let schema = match &node.inputs()[..] {
            [] => Arc::clone(node.schema()),
            [only] => Arc::clone(only.schema()),
            many => Arc::new(merge_schema(many)),
        };
        let types = Types(&schema);
        let names = NamePreserver::new(&node);
        let is_sort = matches!(node, LogicalPlan::Sort(_));
        let rewrite = |expr: Expr| {
            let name = (!is_sort).then(|| names.save(&expr));
            let mut rewritten = expr.transform_up(|expr| match self {
                Self::Coercion => group_concat::rewrite(expr, &schema)?
                    .transform_data(|expr| Ok(types.coerce_comparison(expr))),
                Self::Arithmetic => Ok(types.make_exact(expr)),
            })?;
            if is_sort && self == Self::Arithmetic {
                rewritten.transformed |= types.make_sortable(&mut rewritten.data);
            }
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
}

#[derive(Clone, Copy)]
struct Types<'a>(&'a DFSchema);

impl Types<'_> {
    /// An expression without a type is left for DataFusion to refuse.
    fn is(self, expr: &Expr, test: impl Fn(&DataType) -> bool) -> bool {
        expr.get_type(self.0).is_ok_and(|data_type| test(&data_type))
    }

    /// Picks a comparison's type where DataFusion's choice would lose something.
    fn coerce_comparison(self, mut expr: Expr) -> Transformed<Expr> {
        let mut sides: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
                vec![left, right]
            }
            Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
            Expr::InList(list) => [&mut *list.expr].into_iter().chain(&mut list.list).collect(),
            _ => return Transformed::no(expr),
        };
        let changed = self.widen_real(&mut sides) || self.keep_microseconds(&mut sides);
        Transformed::new_transformed(expr, changed)
    }

    /// DataFusion would round the integer to a REAL, and find 16777217 equal to 16777216.
    fn widen_real(self, sides: &mut [&mut Expr]) -> bool {
        let is_real = |side: &Expr| self.is(side, |data_type| *data_type == DataType::Float32);
        let real = sides.iter().position(|side| is_real(side));
        let real = real.filter(|_| sides.iter().any(|side| self.is(side, DataType::is_integer)));
        real.map(|real| *sides[real] = cast(std::mem::take(sides[real]), DataType::Float64))
            .is_some()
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

    fn make_exact(self, expr: Expr) -> Transformed<Expr> {
        let is_integer = |expr: &Expr| self.is(expr, DataType::is_integer);
        let is_float = |expr: &Expr| self.is(expr, DataType::is_floating);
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
        let is_float = self.is(key, DataType::is_floating);
        if is_float {
            *key = floats::sort_key(floats::any_nan(std::mem::take(key)));
        }
        is_float
    }

    fn make_all_sortable<'e>(self, keys: impl Iterator<Item = &'e mut Expr>) -> bool {
        keys.fold(false, |changed, key| self.make_sortable(key) | changed)
    }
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
