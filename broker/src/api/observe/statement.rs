//! A statement as spans and logs show it.

use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    keywords::Keyword,
    tokenizer::{Token, Tokenizer},
};
use tamis_proto::v1::{Value, value::Kind};

/// Enough to recognise a statement, and little enough to tokenize on an I/O thread.
const SHOWN_BYTES: usize = 4096;
const LIST_GOES_ON: &str = "?, ...";

pub fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(SHOWN_BYTES)]
}

/// Replaces each literal by `?` and each list of them by `?, ...`, and drops comments.
pub fn without_values(sql: &str) -> String {
    let (start, mut tokens) = (start_of(sql), Vec::new());
    // If the cut falls inside a literal, the tokens before that one remain.
    let ending =
        Tokenizer::new(&GenericDialect, start).tokenize_with_location_into_buf(&mut tokens);
    let mut shape = String::new();
    for token in tokens {
        match token.token {
            Token::Whitespace(_) if shape.is_empty() || shape.ends_with(' ') => {}
            Token::Whitespace(_) => shape.push(' '),
            token => match shown(&token) {
                Some(text) => shape.push_str(&text),
                None => push_mark(&mut shape),
            },
        }
    }
    let is_cut = ending.is_err() || start.len() < sql.len();
    format!("{}{}", shape.trim_end(), if is_cut { " ..." } else { "" })
}

/// Only names, parameters and operators are shown, so a new kind of literal is hidden too.
fn shown(token: &Token) -> Option<String> {
    let text = token.to_string();
    let is_operator = |byte: u8| byte.is_ascii_punctuation() && !b"'\"$".contains(&byte);
    let is_shown = match token {
        Token::Word(word) => !matches!(word.keyword, Keyword::TRUE | Keyword::FALSE),
        Token::Placeholder(_) => true,
        _ => text.bytes().all(is_operator),
    };
    is_shown.then_some(text)
}

fn push_mark(shape: &mut String) {
    let before = shape.trim_end_matches([' ', '-']).strip_suffix(',').map(str::trim_end);
    let list = before.and_then(|it| it.strip_suffix('?').or(it.strip_suffix(LIST_GOES_ON)));
    match list.map(str::len) {
        Some(list_start) => shape.replace_range(list_start.., LIST_GOES_ON),
        None => shape.push('?'),
    }
}

/// Parameters, spelled as in SQL.
pub fn list_values(values: &[Value]) -> String {
    let mut text = String::new();
    push_values(&mut text, values);
    start_of(&text).to_owned()
}

fn push_values(text: &mut String, values: &[Value]) {
    for (position, value) in values.iter().enumerate() {
        if text.len() > SHOWN_BYTES {
            return;
        }
        text.push_str(if position == 0 { "" } else { ", " });
        let spelled = match &value.kind {
            None | Some(Kind::Null(_)) => "NULL".into(),
            Some(Kind::Bool(value)) => value.to_string(),
            Some(Kind::Int(value)) => value.to_string(),
            Some(Kind::Uint(value)) => value.to_string(),
            Some(Kind::Float(value)) => value.to_string(),
            Some(Kind::Text(value)) => format!("'{}'", start_of(value).replace('\'', "''")),
            Some(Kind::Binary(bytes)) => {
                let digits = bytes.iter().take(SHOWN_BYTES).map(|byte| format!("{byte:02x}"));
                format!("x'{}'", digits.collect::<String>())
            }
            Some(Kind::List(list)) => {
                text.push('[');
                push_values(text, &list.values);
                "]".into()
            }
        };
        text.push_str(&spelled);
    }
}

#[cfg(test)]
mod tests {
    use tamis_proto::v1::ValueList;

    use super::*;

    #[test]
    fn no_way_to_write_a_value_is_shown() {
        for (sql, shape) in [
            ("SELECT a1,\n \"B\" FROM t WHERE c = $1", "SELECT a1, \"B\" FROM t WHERE c = $1"),
            ("a IN (1, -2.5e3,'x') AND b<>'it''s'", "a IN (?, ...) AND b<>?"),
            ("f(a, 1, b, 2) = TRUE", "f(a, ?, b, ?) = ?"),
            ("E'a\\'b' || $$c$$ || $t$!$t$ || N'd' || U&'e'", "? || ? || ? || ? || ?"),
            ("x'1f' = 0x1f OR a = '' OR a = '%'", "? = ? OR a = ? OR a = ?"),
            ("DATE '2020-01-02' /* a /* b */ c */ + 1 -- d", "DATE ? + ?"),
            ("a = 'never closed", "a = ..."),
        ] {
            assert_eq!(without_values(sql), shape);
        }
    }

    #[test]
    fn a_cut_inside_a_literal_shows_none_of_it() {
        let words = "é secret ".repeat(SHOWN_BYTES);
        for quote in ["'", "$$"] {
            assert_eq!(without_values(&format!("a = {quote}{words}{quote}")), "a = ...");
        }
        assert_eq!(without_values(&format!("a /* {words} */")), "a ...");
    }

    #[test]
    fn parameters_read_as_sql_and_are_cut() {
        let value = |kind| Value { kind: Some(kind) };
        let list =
            |count| value(Kind::List(ValueList { values: vec![value(Kind::Int(7)); count] }));
        assert_eq!(list_values(&[value(Kind::Text("it's".into())), list(2)]), "'it''s', [7, 7]");
        assert_eq!(list_values(&[list(100_000)]).len(), SHOWN_BYTES);
    }
}
