//! Finds the constants that a list is searched for.

use std::sync::Arc;

use datafusion::common::utils::SingleRowListArrayBuilder;

use super::{
    Finder, Found,
    constant::{self, Constant},
    lex::Kind,
};

const FOR_A_VALUE: [&str; 4] = ["array_has", "array_contains", "list_has", "list_contains"];
const FOR_ANY: [&str; 3] = ["array_has_any", "arrays_overlap", "list_has_any"];
/// Each value after `@>` is a slot of its own, for as many tokens as this.
const MOST_CONTAINED_TOKENS: usize = 32;

impl Finder<'_> {
    fn is_text(&self, at: usize, text: &str) -> bool {
        self.tokens.get(at).is_some_and(|token| token.text == text)
    }

    /// Whether `at` follows `function(column,`.
    fn is_second_argument(&self, at: usize, functions: &[&str]) -> bool {
        match &self.tokens[..at] {
            [.., function, open, _, comma] | [.., function, open, _, _, _, comma]
                if open.kind == Kind::Open =>
            {
                comma.kind == Kind::Comma && function.is_any(functions)
            }
            _ => false,
        }
    }

    /// Whether the constant in `at..next` is `x` of `array_has(tags, x)` or `tags @> ARRAY[x]`.
    pub(super) fn is_searched_value(&self, at: usize, next: usize) -> bool {
        if self.has(next, Kind::Close) {
            return self.is_second_argument(at, &FOR_A_VALUE);
        }
        let mut before =
            self.tokens[..at].iter().rev().take(MOST_CONTAINED_TOKENS).skip_while(|t| {
                matches!(
                    t.kind,
                    Kind::Comma | Kind::Number | Kind::Text | Kind::Param | Kind::Minus
                )
            });
        (self.has(next, Kind::Comma) || self.is_text(next, "]"))
            && before.next().is_some_and(|token| token.text == "[")
            && before.find(|token| !token.is("ARRAY")).is_some_and(|token| token.text == "@>")
    }

    /// The list of `tags && list` or `array_has_any(tags, list)`, as one value.
    pub(super) fn searched_list(&self, at: usize) -> Option<Found> {
        if !self.is_text(at - 1, "&&") && !self.is_second_argument(at, &FOR_ANY) {
            return None;
        }
        let open = at + usize::from(self.tokens[at].is("ARRAY"));
        let (items, next) = match self.param(at) {
            Some(param) => (Constant::of_list(param)?, at + 1),
            None => match self.is_text(open, "[").then(|| self.atoms(open))?? {
                (items, None, close) if self.is_text(close, "]") => (items, close + 1),
                _ => return None,
            },
        };
        let list = SingleRowListArrayBuilder::new(constant::array(&items)?).build_list_array();
        Some(Found { values: Arc::new(list), cast: None, list: None, next })
    }
}
