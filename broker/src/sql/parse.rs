//! Parses one statement, refuses all that is not a read, and finds the tables that it names.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::{
    ast::{self, Ident, ObjectName, SetExpr, TableFactor, Visit, Visitor},
    dialect::GenericDialect,
    parser::{Parser, ParserError},
    tokenizer::{Token, Tokenizer},
};
use tamis_common::{Error, Result};

use super::limits;

/// The parser descends a few times for each level of brackets.
const PARSER_DEPTH: usize = 4 * limits::MAX_NESTING;

/// The parsed statement has this as a custom operator.
pub const CONCAT: &str = "||";

pub enum Statement {
    Select(Select),
    ShowTables,
    Describe(Ident),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Run,
    Explain,
    Analyze,
}

pub struct Select {
    pub query: Box<ast::Query>,
    pub mode: Mode,
    pub references: Vec<Reference>,
}

/// One use of a stored table.
pub struct Reference {
    pub table: Ident,
    pub alias: Option<Ident>,
}

fn read_only() -> Error {
    Error::Invalid(
        "queries are read-only: use SELECT, EXPLAIN [ANALYZE], SHOW TABLES or DESCRIBE".into(),
    )
}

fn syntax(error: ParserError) -> Error {
    match error {
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
            Error::Invalid(format!("syntax error: {message}"))
        }
        ParserError::RecursionLimitExceeded => {
            Error::TooLarge("the statement is nested too deeply".into())
        }
    }
}

fn table_name(name: &ObjectName) -> Result<&Ident> {
    let ident = if let [part] = &name.0[..] { part.as_ident() } else { None };
    ident.ok_or_else(|| {
        Error::NotFound(format!("there is no table {name}: a table's name has one part"))
    })
}

fn parser(sql: &str) -> Result<Parser<'static>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| syntax(error.into()))?;
    limits::check_tokens(&tokens)?;
    // This dialect binds `||` like `*`, and an operator that it does not know as PostgreSQL does.
    for token in tokens.iter_mut().filter(|token| token.token == Token::StringConcat) {
        token.token = Token::CustomBinaryOperator(CONCAT.into());
    }
    let parser = Parser::new(&GenericDialect).with_recursion_limit(PARSER_DEPTH);
    Ok(parser.with_tokens_with_locations(tokens))
}

/// One expression, and nothing after it.
pub fn expression(text: &str) -> Result<ast::Expr> {
    let mut parser = parser(text)?;
    let expr = parser.parse_expr().map_err(syntax)?;
    parser.expect_token(&Token::EOF).map_err(syntax)?;
    Ok(expr)
}

pub fn parse(sql: &str) -> Result<Statement> {
    let statements = parser(sql)?.parse_statements().map_err(syntax)?;
    let Ok([statement]) = <[_; 1]>::try_from(statements) else {
        return Err(Error::Invalid("a request must have exactly one SQL statement".into()));
    };
    let (statement, mode) = match statement {
        ast::Statement::ShowTables { show_options, .. } if show_options.to_string().is_empty() => {
            return Ok(Statement::ShowTables);
        }
        ast::Statement::ExplainTable { table_name: name, .. } => {
            return Ok(Statement::Describe(table_name(&name)?.clone()));
        }
        ast::Statement::Explain { statement, analyze, format: None, options: None, .. } => {
            (*statement, if analyze { Mode::Analyze } else { Mode::Explain })
        }
        other => (other, Mode::Run),
    };
    let ast::Statement::Query(query) = statement else { return Err(read_only()) };
    Ok(Statement::Select(Select { references: references(&query)?, query, mode }))
}

pub fn references(query: &ast::Query) -> Result<Vec<Reference>> {
    let mut finder = TableFinder::default();
    query.visit(&mut finder).break_value().map_or(Ok(finder.references), Err)
}

/// Whether `used` can mean `defined`: in any case, unless it is quoted.
pub fn refers_to(used: &Ident, defined: &str) -> bool {
    used.value == defined
        || (used.quote_style.is_none() && used.value.to_lowercase() == defined.to_lowercase())
}

/// A query that is being visited.
struct Scope {
    /// The bodies of its common table expressions, by address, and their names.
    bodies: Vec<(*const ast::Query, String)>,
    /// The names defined so far, and how many relations each stands for.
    defined: Vec<(String, usize)>,
    relations: usize,
}

#[derive(Default)]
struct TableFinder {
    scopes: Vec<Scope>,
    references: Vec<Reference>,
    depth: limits::Depth,
}

impl TableFinder {
    fn count(&mut self, relations: usize) -> Result<()> {
        let Some(scope) = self.scopes.last_mut() else { return Ok(()) };
        scope.relations += relations;
        limits::check(scope.relations, limits::MAX_RELATIONS, "tables and SELECTs")
    }

    fn note(&mut self, factor: &TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else {
            return self.count(1);
        };
        let table = table_name(name)?;
        let mut defined = self.scopes.iter().flat_map(|scope| &scope.defined).rev();
        if let Some(&(_, relations)) = defined.find(|(name, _)| refers_to(table, name)) {
            return self.count(relations);
        }
        let alias = alias.as_ref().map(|alias| alias.name.clone());
        self.references.push(Reference { table: table.clone(), alias });
        self.count(1)
    }
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl Visitor for TableFinder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        if let SetExpr::Table(_) = *query.body {
            return ControlFlow::Break(Error::Invalid(
                "write SELECT * FROM instead of TABLE".into(),
            ));
        }
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let bodies: Vec<_> =
            ctes.map(|cte| (&raw const *cte.query, cte.alias.name.value.clone())).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let defined =
            bodies.iter().filter(|_| is_recursive).map(|(_, name)| (name.clone(), 1)).collect();
        self.scopes.push(Scope { bodies, defined, relations: 0 });
        flow(self.count(query.pipe_operators.len()))
    }

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        let relations = self.scopes.pop().map_or(0, |scope| scope.relations);
        if let Some(scope) = self.scopes.last_mut()
            && let Some((_, name)) =
                scope.bodies.iter().find(|(body, _)| std::ptr::eq(*body, query))
        {
            scope.defined.push((name.clone(), relations));
            return ControlFlow::Continue(());
        }
        flow(self.count(relations))
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Error> {
        flow(if select.into.is_some() { Err(read_only()) } else { self.count(1) })
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        flow(self.note(factor))
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        flow(self.depth.enter(expr))
    }

    fn post_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        self.depth.leave(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, _: &ast::Statement) -> ControlFlow<Error> {
        ControlFlow::Break(read_only())
    }
}
