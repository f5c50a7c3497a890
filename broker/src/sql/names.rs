//! Makes unquoted names match in any case. The planner compares names exactly, so each is given
//! the spelling of what it names.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    ops::ControlFlow,
    sync::Arc,
};

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Ident, Query, SelectItem, SetExpr, VisitMut, VisitorMut,
};
use tamis_common::catalog::Snapshot;

use super::{
    parse::{Select, refers_to},
    types,
};

/// The spellings of each name, by its lower case. The first is preferred.
#[derive(Default)]
struct Spellings(HashMap<String, Vec<String>>);

impl Spellings {
    fn add(&mut self, name: &str) {
        let spellings = self.0.entry(name.to_lowercase()).or_default();
        if !spellings.iter().any(|known| known == name) {
            spellings.push(name.to_owned());
        }
    }
}

/// Notes the quoted names, which cannot be respelled.
impl VisitorMut for Spellings {
    type Break = Infallible;

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Infallible> {
        if ident.quote_style.is_some() {
            self.add(&ident.value);
        }
        ControlFlow::Continue(())
    }
}

struct Respeller<'a> {
    spellings: Spellings,
    /// What each qualifier, in lower case, stands for.
    tables: HashMap<String, &'a Snapshot>,
}

impl VisitorMut for Respeller<'_> {
    type Break = Infallible;

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Infallible> {
        let spellings = self.spellings.0.entry(ident.value.to_lowercase());
        let spellings = spellings.or_insert_with(|| vec![ident.value.clone()]);
        if !spellings.contains(&ident.value) {
            ident.value.clone_from(&spellings[0]);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        // Two tables may spell one name differently.
        if let Expr::CompoundIdentifier(parts) = expr
            && let [qualifier, column] = &mut parts[..]
            && let Some(table) = self.tables.get(&qualifier.value.to_lowercase())
            && table.schema.index_of(&column.value).is_err()
            && let Some(field) =
                table.schema.fields().iter().find(|field| refers_to(column, field.name()))
        {
            column.value.clone_from(field.name());
        }
        // The same precision as such a literal has in a slot.
        if let Expr::TypedString(literal) = expr
            && let DataType::Timestamp(digits @ None, _) = &mut literal.data_type
            && !types::needs_nanoseconds(&literal.value.to_string())
        {
            *digits = Some(types::MICROSECOND_DIGITS as u64);
        }
        ControlFlow::Continue(())
    }
}

/// The names of the result's columns that the planner would not keep as written. A name that
/// repeats, which the planner refuses, is made unique.
fn output_names(query: &mut Query) -> Vec<Option<String>> {
    let SetExpr::Select(select) = &mut *query.body else { return Vec::new() };
    let mut seen = HashSet::new();
    let mut name = |(position, item): (usize, &mut SelectItem)| {
        let (expr, name, is_alias) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone(), true),
            SelectItem::UnnamedExpr(expr @ Expr::Identifier(column)) => {
                (expr, column.value.clone(), false)
            }
            SelectItem::UnnamedExpr(expr) => (expr, expr.to_string(), false),
            _ => return None,
        };
        if seen.insert(name.to_lowercase()) {
            return is_alias.then_some(name);
        }
        let alias = Ident::with_quote('"', format!("{name}:{position}"));
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        Some(name)
    };
    select.projection.iter_mut().enumerate().map(&mut name).collect()
}

/// `snapshots` has one entry for each of the statement's references. Returns the names that
/// override the planner's, one for each item of the SELECT list.
pub fn respell(select: &mut Select, snapshots: &[Arc<Snapshot>]) -> Vec<Option<String>> {
    let names = output_names(&mut select.query);
    let (mut spellings, mut tables) = (Spellings::default(), HashMap::new());
    for (reference, snapshot) in select.references.iter().zip(snapshots) {
        let qualifier = reference.alias.as_ref().unwrap_or(&reference.table);
        tables.insert(qualifier.value.to_lowercase(), &**snapshot);
        snapshot.schema.fields().iter().for_each(|field| spellings.add(field.name()));
    }
    let ControlFlow::Continue(()) = select.query.visit(&mut spellings);
    let ControlFlow::Continue(()) = select.query.visit(&mut Respeller { spellings, tables });
    names
}
