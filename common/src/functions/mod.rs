//! The SQL functions: DataFusion's, changed where a default would give an inexact answer or take
//! unbounded memory. Brokers and servers use the same ones.

mod checked;
mod concat;
mod floats;
mod group_concat;
mod growth;
mod lists;
mod operand;
mod percentile_disc;
mod reals;
mod residual;
mod rules;
mod sizes;
mod sliding;
mod sum;
mod totals;
mod variance;

#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use arrow::datatypes::{Field, FieldRef};
use datafusion::{
    config::ConfigOptions,
    execution::SessionStateDefaults,
    functions_aggregate::variance::var_samp_udaf,
    logical_expr::{AggregateUDF, ScalarUDF, ScalarUDFImpl},
};

pub(crate) use checked::sign_of;
pub(crate) use concat::{CONCAT, concat};
pub(crate) use floats::ONE_NAN;
pub use floats::sorted_value;
pub(crate) use growth::check_size;
pub(crate) use operand::Operand;
pub use operand::{in_operand, is_operand, operand};
pub use residual::exact_floats;
pub use rules::{exact_arithmetic, exact_coercion};

/// By name and by alias.
pub fn scalar() -> &'static HashMap<String, Arc<ScalarUDF>> {
    static FUNCTIONS: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
        let functions = SessionStateDefaults::default_scalar_functions().into_iter().map(|udf| {
            growth::bounded(udf.inner().with_updated_config(config()).map_or(udf, Arc::new))
        });
        by_name(functions, |udf| (udf.name(), udf.aliases()))
    });
    &FUNCTIONS
}

/// By name and by alias.
pub fn aggregate() -> &'static HashMap<String, Arc<AggregateUDF>> {
    static FUNCTIONS: LazyLock<HashMap<String, Arc<AggregateUDF>>> = LazyLock::new(|| {
        let defaults = SessionStateDefaults::default_aggregate_functions().into_iter();
        let variance = var_samp_udaf().as_ref().clone().with_aliases(["variance"]);
        let added = [group_concat::function(), percentile_disc::function(), variance].map(Arc::new);
        by_name(defaults.map(sum::exact).map(variance::exact).chain(added), |udf| {
            (udf.name(), udf.aliases())
        })
    });
    &FUNCTIONS
}

/// The settings that decide what an expression means.
pub fn config() -> &'static Arc<ConfigOptions> {
    static CONFIG: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
        let mut config = ConfigOptions::new();
        // An offset, because a named zone costs a search for each row.
        config.execution.time_zone = "+00:00".parse().ok();
        config.sql_parser.map_string_types_to_utf8view = false;
        Arc::new(config)
    });
    &CONFIG
}

/// A scalar function that a fragment may call: one of the users', or one that a rule puts in.
pub(crate) fn find(name: &str) -> Option<&'static Arc<ScalarUDF>> {
    let mut added =
        checked::FUNCTIONS.iter().chain([&*floats::ONE_NAN_FUNCTION, &*floats::SORT_KEY_FUNCTION]);
    added.find(|udf| udf.name() == name).or_else(|| scalar().get(name))
}

fn by_name<T>(
    functions: impl Iterator<Item = Arc<T>>,
    names: impl Fn(&T) -> (&str, &[String]),
) -> HashMap<String, Arc<T>> {
    let mut map = HashMap::new();
    for function in functions {
        let (name, aliases) = names(&function);
        for name in aliases.iter().map(String::as_str).chain([name]) {
            map.insert(name.to_owned(), Arc::clone(&function));
        }
    }
    map
}

/// The result of a function that is NULL only where an argument is.
fn strict_field(
    function: &dyn ScalarUDFImpl,
    arguments: &[FieldRef],
) -> datafusion::common::Result<FieldRef> {
    let types: Vec<_> = arguments.iter().map(|field| field.data_type().clone()).collect();
    let is_nullable = arguments.iter().any(|field| field.is_nullable());
    Ok(Field::new(function.name(), function.return_type(&types)?, is_nullable).into())
}
