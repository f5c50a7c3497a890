//! Makes unquoted names match in any case. The planner compares names exactly, so each is given
//! the spelling of what it names.

use std::{collections::HashMap, convert::Infallible, ops::ControlFlow, sync::Arc};

use datafusion::sql::sqlparser::ast::{Expr, Ident, VisitMut, VisitorMut};
use tamis_common::catalog::Snapshot;

use super::parse::{Select, refers_to};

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
        ControlFlow::Continue(())
    }
}

/// `snapshots` has one entry for each of the statement's references.
pub fn respell(select: &mut Select, snapshots: &[Arc<Snapshot>]) {
    let (mut spellings, mut tables) = (Spellings::default(), HashMap::new());
    for (reference, snapshot) in select.references.iter().zip(snapshots) {
        let qualifier = reference.alias.as_ref().unwrap_or(&reference.table);
        tables.insert(qualifier.value.to_lowercase(), &**snapshot);
        snapshot.schema.fields().iter().for_each(|field| spellings.add(field.name()));
    }
    let ControlFlow::Continue(()) = select.query.visit(&mut spellings);
    let ControlFlow::Continue(()) = select.query.visit(&mut Respeller { spellings, tables });
}
