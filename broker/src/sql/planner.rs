//! Plans a parsed statement: bind, coerce, optimize, and lower to fragments.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use arrow::{
    array::ArrayRef,
    datatypes::{Field, Schema, SchemaRef},
};
use datafusion::{
    common::{
        ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{Expr, LogicalPlan, Volatility},
    optimizer::{
        Analyzer, ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
    },
    sql::{
        planner::{ParserOptions, PlannerContext, SqlToRel},
        sqlparser::ast,
    },
};
use tamis_common::{Control, Result, catalog::Snapshot, expr::substitute, functions};

use super::{
    context::{Context, Library, Stored, any_expr, rewrite_exprs},
    limits, lower, names,
    operands::{Operands, position_of},
    parse::{self, Select},
    plan::{Plan, Table},
    shape::{Shape, Shaped, missing_param},
};

/// Rules that would break a fragment into pieces that servers cannot run as one.
const DROPPED_RULES: [&str; 5] = [
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
    "extract_leaf_expressions",
    "push_down_leaf_projections",
    "eliminate_group_by_constant",
];

pub struct Planner {
    library: Library,
    analyzer: Analyzer,
    rules: Vec<Arc<dyn OptimizerRule + Send + Sync>>,
}

pub struct Job {
    pub select: Select,
    /// One for each of the statement's references.
    pub named: Vec<Arc<Snapshot>>,
    pub shaped: Arc<Shaped>,
    pub now: SystemTime,
}

pub struct Planned {
    pub plan: Plan,
    /// Whether the plan holds for other slot values and other times.
    pub is_reusable: bool,
    pub snapshots: Vec<Arc<Snapshot>>,
    pub operands: Vec<ArrayRef>,
}

impl Default for Planner {
    fn default() -> Self {
        let mut analyzers = vec![functions::exact_coercion()];
        analyzers.extend(Analyzer::new().rules);
        analyzers.push(functions::exact_arithmetic());
        let mut rules = Optimizer::new().rules;
        rules.retain(|rule| !DROPPED_RULES.contains(&rule.name()));
        Self { library: Library::default(), analyzer: Analyzer::with_rules(analyzers), rules }
    }
}

impl Planner {
    pub fn plan(&self, job: Job, control: &Arc<Control>) -> Result<Planned> {
        let Job { mut select, named, shaped, now } = job;
        let (shape, mode) = (&shaped.shape, select.mode);
        let names = names::respell(&mut select, &named);
        let (snapshots, tables) = number_tables(&select.query, &named)?;
        let bound = self.bind(select.query, tables, shape)?;
        limits::check_plan(&bound)?;
        control.check()?;
        let analyzed = self.analyzer.execute_and_check(bound, functions::config(), |_, _| {})?;
        let (slotted, formulas) = Operands::extract(analyzed, shape)?;
        let mut operands = formulas.evaluate(&shaped.values)?;
        let mut is_reusable = !any_expr(&slotted, depends_on_time);
        let optimized = self.optimize(slotted, now, control)?;
        let schema = result_schema(&optimized, names);

        let mut lowered = lower::lower(optimized.clone(), &snapshots, control)?;
        // Only the filters of fragments take operands. Elsewhere they must become literals again.
        if any_expr(&lowered.plan, functions::is_operand) {
            let literal = rewrite_exprs(optimized, |expr| {
                Ok(Transformed::yes(substitute(expr, &operands)?))
            })?;
            lowered = lower::lower(literal, &snapshots, control)?;
            (is_reusable, operands) = (false, Vec::new());
        }
        let residual = (!lowered.is_one_fragment()).then(|| Arc::new(lowered.plan));
        let tables = snapshots.iter().map(|snapshot| Table::of(snapshot)).collect();
        let plan = Plan {
            mode,
            schema,
            tables,
            operands: formulas,
            fragments: lowered.fragments,
            residual,
        };
        Ok(Planned { plan, is_reusable, snapshots, operands })
    }

    /// Resolves names and types. Parameters become literals, and slots stay placeholders.
    fn bind(
        &self,
        query: Box<ast::Query>,
        tables: HashMap<String, Arc<Stored>>,
        shape: &Shape,
    ) -> Result<LogicalPlan> {
        let options = ParserOptions::new()
            .with_enable_ident_normalization(false)
            .with_map_string_types_to_utf8view(false);
        let params = shape.params.iter().map(|value| value.as_ref().map(ScalarValue::data_type));
        let types = params.chain(shape.slots.iter().map(|slot| Some(slot.data_type.clone())));
        let fields = types.map(|data_type| Some(Arc::new(Field::new("", data_type?, true))));
        let mut scope = PlannerContext::new().with_prepare_param_data_types(fields.collect());
        let context = Context { library: &self.library, tables };
        let plan = SqlToRel::new_with_options(&context, options)
            .sql_statement_to_plan_with_context(ast::Statement::Query(query), &mut scope)?;
        let inline = |expr: Expr| {
            let Expr::Placeholder(placeholder) = &expr else { return Ok(Transformed::no(expr)) };
            match position_of(&placeholder.id) {
                Some(position) if let Some(Some(value)) = shape.params.get(position) => {
                    Ok(Transformed::yes(Expr::Literal(value.clone(), None)))
                }
                Some(position) if position < shape.params.len() + shape.slots.len() => {
                    Ok(Transformed::no(expr))
                }
                _ => Err(missing_param(&placeholder.id).into()),
            }
        };
        if !any_expr(&plan, |expr| matches!(expr, Expr::Placeholder(_))) {
            return Ok(plan);
        }
        Ok(rewrite_exprs(plan, |expr| expr.transform(inline))?)
    }

    fn optimize(
        &self,
        plan: LogicalPlan,
        now: SystemTime,
        control: &Arc<Control>,
    ) -> Result<LogicalPlan> {
        let checkpoint: Arc<dyn OptimizerRule + Send + Sync> =
            Arc::new(Checkpoint(control.clone()));
        let rules = self.rules.iter().flat_map(|rule| [checkpoint.clone(), rule.clone()]).collect();
        let context = OptimizerContext::new_with_config_options(functions::config().clone())
            .with_query_execution_start_time(now.into());
        Ok(Optimizer::with_rules(rules).optimize(plan, &context, |_, _| {})?)
    }
}

/// The distinct tables, and what each name in the statement stands for.
type Numbered = (Vec<Arc<Snapshot>>, HashMap<String, Arc<Stored>>);

fn number_tables(query: &ast::Query, named: &[Arc<Snapshot>]) -> Result<Numbered> {
    let (mut snapshots, mut tables) = (Vec::<Arc<Snapshot>>::new(), HashMap::new());
    for (reference, snapshot) in parse::references(query)?.into_iter().zip(named) {
        let number =
            snapshots.iter().position(|known| Arc::ptr_eq(known, snapshot)).unwrap_or_else(|| {
                snapshots.push(snapshot.clone());
                snapshots.len() - 1
            });
        tables.insert(
            reference.table.value,
            Arc::new(Stored { number, schema: snapshot.schema.clone() }),
        );
    }
    Ok((snapshots, tables))
}

/// The optimizer folds such a call, `now()` for one, into the plan.
fn depends_on_time(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable)
}

fn result_schema(plan: &LogicalPlan, mut names: Vec<Option<String>>) -> SchemaRef {
    let fields = plan.schema().fields();
    // A wildcard has put the names out of step with the columns.
    if names.len() != fields.len() {
        names = vec![None; fields.len()];
    }
    let fields = fields.iter().zip(names).map(|(field, name)| {
        Field::new(name.unwrap_or_else(|| field.name().clone()), field.data_type().clone(), true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Stops the optimizer between two rules once the deadline has passed.
#[derive(Debug)]
struct Checkpoint(Arc<Control>);

impl OptimizerRule for Checkpoint {
    fn name(&self) -> &str {
        "checkpoint"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        None
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> datafusion::common::Result<Transformed<LogicalPlan>> {
        self.0.check()?;
        Ok(Transformed::no(plan))
    }
}
