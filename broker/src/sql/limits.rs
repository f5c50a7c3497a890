//! How large a statement may be. Parsing and planning recurse, and cannot be interrupted within a
//! step, so these keep each step short and inside its stack.

use datafusion::{
    common::tree_node::{TreeNode, TreeNodeRecursion},
    logical_expr::{Expr, LogicalPlan},
    sql::sqlparser::{
        keywords::Keyword,
        tokenizer::{Token, TokenWithSpan},
    },
};
use tamis_common::{Error, Result};

pub const MAX_SQL_BYTES: usize = 4 << 20;
/// Values in one IN list of a WHERE clause. Such a list is neither parsed nor planned.
pub const MAX_LIST_VALUES: usize = 1_000_000;
/// Tokens outside such lists.
pub const MAX_TOKENS: usize = 100_000;
pub const MAX_NESTING: usize = 64;
/// Operators and keywords in one expression. A chain of them makes a tree as deep as it is long.
pub const MAX_CHAIN: usize = 2048;
/// Tables and SELECTs, those of a common table expression counted for each use.
pub const MAX_RELATIONS: usize = 256;
/// Terms of a plan, once the forms that repeat their arguments are written out.
pub const MAX_TERMS: usize = 200_000;

pub fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        Ok(())
    } else {
        Err(Error::TooLarge(format!("the statement has more than {limit} {what}")))
    }
}

pub fn check_list(values: usize) -> Result<()> {
    check(values, MAX_LIST_VALUES, "values in one list")
}

/// An upper bound on the depth of the trees inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// Since the last comma.
    operators: usize,
    deepest_child: usize,
    deepest_item: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest_item.max(self.operators + self.deepest_child)
    }
}

pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut level, mut outer, mut selects) = (Level::default(), Vec::<Level>::new(), 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                level.operators += 1;
                outer.push(std::mem::take(&mut level));
                check(outer.len(), MAX_NESTING, "levels of brackets")?;
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let depth = level.depth();
                level = outer.pop().unwrap_or(level);
                level.deepest_child = level.deepest_child.max(depth);
            }
            Token::Comma => level = Level { deepest_item: level.depth(), ..Level::default() },
            Token::Word(word) => match word.keyword {
                Keyword::NoKeyword => {}
                // The branches of a CASE lie side by side.
                Keyword::WHEN | Keyword::THEN => {}
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS => {
                    selects += 1
                }
                _ => level.operators += 1,
            },
            Token::Whitespace(_) | Token::Period | Token::Placeholder(_) => {}
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => level.operators += 1,
        }
        check(
            level.depth(),
            MAX_CHAIN,
            "operators in one expression; a list of values can be an IN list",
        )?;
    }
    check(selects, MAX_RELATIONS, "tables and SELECTs")?;
    let is_code = |token: &&TokenWithSpan| !matches!(token.token, Token::Whitespace(_));
    check(tokens.iter().filter(is_code).count(), MAX_TOKENS, "tokens outside the IN lists of WHERE")
}

/// The optimizer writes these out with an argument in two places, so each level doubles the size.
fn repeats_arguments(expr: &Expr) -> bool {
    match expr {
        Expr::Between(_) => true,
        Expr::ScalarFunction(call) => matches!(call.name(), "coalesce" | "nvl" | "nvl2"),
        _ => false,
    }
}

fn terms(expr: &Expr) -> usize {
    if let Expr::Literal(value, _) = expr
        && value.data_type().is_nested()
    {
        return value.size() / size_of::<u64>();
    }
    let (mut count, mut first) = (1usize, None);
    let _ = expr.apply_children(|child| {
        let child = terms(child);
        count = count.saturating_add(child);
        first.get_or_insert(child);
        Ok(TreeNodeRecursion::Continue)
    });
    count.saturating_add(first.filter(|_| repeats_arguments(expr)).unwrap_or(0))
}

pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let mut count = 0usize;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            count = count.saturating_add(terms(expr));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    check(count, MAX_TERMS, "terms once its expressions are written out")
}
