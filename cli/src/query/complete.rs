//! What Tab offers in the shell.

use std::time::Duration;

use tamis_proto::v1::{ListRequest, TableDescription};
use tokio::{runtime::Handle, time::timeout};

use crate::client::{Client, quote_name};

/// Typing waits for the broker's list of tables at most this long.
const LISTING_TIME: Duration = Duration::from_secs(2);
const KEYWORDS: &str = "ALL ANALYZE AND ANY AS ASC AVG BETWEEN BY CASE CAST COUNT CROSS DATE DESC \
    DESCRIBE DISTINCT ELSE END EXCEPT EXISTS EXPLAIN FALSE FILTER FROM FULL GROUP HAVING ILIKE IN \
    INNER INTERSECT INTERVAL IS JOIN KILL LEFT LIKE LIMIT MAX MEDIAN MIN NOT NULL NULLS OFFSET ON \
    OR ORDER OVER PARTITION QUERIES RIGHT SELECT SERVERS SHOW SUM TABLES THEN TIMESTAMP TRUE UNION \
    USING VALUES WHEN WHERE WITH";
const BEFORE_TABLE: [&str; 3] = ["FROM", "JOIN", "DESCRIBE"];

/// Asked anew each time, so that a table loaded a moment ago is offered. Without an answer there
/// are still keywords, and the next statement will say what is wrong.
pub fn tables(client: &Client) -> Vec<TableDescription> {
    let listing = async {
        let reply = timeout(LISTING_TIME, client.tables().list(ListRequest {})).await;
        Some(reply.ok()?.ok()?.into_inner().tables)
    };
    Handle::current().block_on(listing).unwrap_or_default()
}

/// Where the word before the cursor starts, and what may take its place.
pub fn candidates(tables: &[TableDescription], input: &str, cursor: usize) -> (usize, Vec<String>) {
    let before = &input[..cursor];
    let is_quoted = before.matches('"').count() % 2 == 1;
    let quote = before.rfind('"').filter(|_| is_quoted);
    let start = quote.unwrap_or(before.trim_end_matches(is_in_word).len());
    let typed = before[start..].trim_start_matches('"');
    let previous = before[..start].split_whitespace().next_back().unwrap_or_default();
    let wants_table = BEFORE_TABLE.iter().any(|word| word.eq_ignore_ascii_case(previous));
    let wants_column = before[..start].ends_with('.');

    let is_named = |table: &&TableDescription| {
        input.split(|it| !is_in_word(it)).any(|word| word.eq_ignore_ascii_case(&table.name))
    };
    let names_a_table = tables.iter().any(|table| is_named(&table));
    let in_scope =
        tables.iter().filter(|table| !wants_table && (!names_a_table || is_named(table)));
    let columns = in_scope.flat_map(|table| &table.columns).map(|column| &column.name);
    let names = tables.iter().filter(|_| !wants_column).map(|table| &table.name).chain(columns);

    let prefix = typed.to_lowercase();
    let fits = |word: &str| word.to_lowercase().starts_with(&prefix);
    // The editor would send a name's control characters to the terminal as they are.
    let names = names.filter(|name| fits(name) && !name.contains(char::is_control));
    let spell = |name: &String| {
        if is_quoted || needs_quotes(name) { quote_name(name) } else { name.clone() }
    };
    let mut found: Vec<_> = names.map(spell).collect();
    if !(wants_table || wants_column || is_quoted) {
        let is_lower = typed.starts_with(char::is_lowercase);
        let spell = |word: &str| if is_lower { word.to_lowercase() } else { word.to_owned() };
        found.extend(KEYWORDS.split(' ').filter(|word| fits(word)).map(spell));
    }
    found.sort();
    found.dedup();
    (start, found)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn needs_quotes(name: &str) -> bool {
    name.starts_with(char::is_numeric)
        || !name.chars().all(is_in_word)
        || KEYWORDS.split(' ').any(|word| word.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use tamis_proto::v1::ColumnDescription;

    use super::*;

    #[test]
    fn offers_depend_on_the_place_and_the_tables_named() {
        let table = |name: &str, columns: &[&str]| TableDescription {
            name: name.into(),
            columns: (columns.iter())
                .map(|&name| ColumnDescription { name: name.into(), ..Default::default() })
                .collect(),
            ..Default::default()
        };
        let tables =
            [table("sales", &["Seller", "sale day", "s\x1b[2J", "order"]), table("u", &["sex"])];
        for (input, expected) in [
            ("SELECT * FROM s|", "SELECT * FROM sales"),
            ("sele|", "select"),
            ("SELECT SE| FROM u", "SELECT SELECT,SERVERS,sex"),
            ("SELECT x.s| FROM sales x", "SELECT x.\"sale day\",Seller"),
            ("SELECT \"sale d|", "SELECT \"sale day\""),
            ("SELECT é.or|", "SELECT é.\"order\""),
        ] {
            let cursor = input.find('|').unwrap();
            let (start, found) = candidates(&tables, &input.replace('|', ""), cursor);
            assert_eq!(format!("{}{}", &input[..start], found.join(",")), expected);
        }
    }
}
