//! SHOW QUERIES, SHOW SERVERS and KILL, which are about the broker and not about any table.

use std::{collections::HashMap, iter, mem, sync::Arc};

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use futures::{StreamExt, stream};
use tamis_common::{
    Error, Result,
    sql_text::{Scanner, is_word_byte},
};

use super::{admission::Admission, caller::Grant};
use crate::{cluster::Cluster, sql::Answer};

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    ShowQueries,
    ShowServers,
    Kill(u64),
}

impl Command {
    /// `None` for any other statement.
    pub fn parse(sql: &str) -> Result<Option<Self>> {
        let mut words = words(sql);
        let is = |word: &str, keyword| word.eq_ignore_ascii_case(keyword);
        let Some(verb) = words.next() else { return Ok(None) };
        if is(verb, "KILL") {
            let mut words = words.skip_while(|word| is(word, "QUERY"));
            let id = words.next().and_then(|id| id.parse().ok()).filter(|_| words.next().is_none());
            let usage = || Error::Invalid("KILL takes one id, as listed by SHOW QUERIES".into());
            return id.map(|id| Some(Self::Kill(id))).ok_or_else(usage);
        }
        if !is(verb, "SHOW") {
            return Ok(None);
        }
        Ok(match (words.next(), words.next()) {
            (Some(subject), None) if is(subject, "QUERIES") => Some(Self::ShowQueries),
            (Some(subject), None) if is(subject, "SERVERS") => Some(Self::ShowServers),
            _ => None,
        })
    }

    pub async fn run(
        self,
        grant: &Grant,
        admission: &Admission,
        cluster: &Cluster,
    ) -> Result<Answer> {
        let columns = match self {
            Self::ShowQueries => queries(admission, grant),
            Self::ShowServers if grant.tables.is_some() => {
                return Err(Error::Forbidden("SHOW SERVERS needs a token for all tables".into()));
            }
            Self::ShowServers => servers(cluster).await,
            Self::Kill(id) if admission.kill(id, grant) => vec![("killed", integers([Some(id)]))],
            Self::Kill(id) => {
                return Err(Error::NotFound(format!("no query with id {id} is running")));
            }
        };
        let nullable = columns.into_iter().map(|(name, column)| (name, column, true));
        let batch = RecordBatch::try_from_iter_with_nullable(nullable)?;
        let (schema, batches) = (batch.schema(), stream::iter([Ok(batch)]).boxed());
        Ok(Answer { schema, versions: HashMap::new(), plan_micros: 0, batches })
    }
}

/// The words and marks of a statement, without its comments and closing semicolons. A quote or a
/// comment that is never closed is a last, empty word.
fn words(sql: &str) -> impl Iterator<Item = &str> {
    let (mut scanner, mut word_end, mut has_semicolon) = (Scanner::default(), 0, false);
    let mut has_ended = false;
    iter::from_fn(move || {
        while let Some(at) = scanner.next_code(sql) {
            let rest = &sql.as_bytes()[at..];
            has_semicolon |= rest[0] == b';';
            if at >= word_end && rest[0] != b';' && !rest[0].is_ascii_whitespace() {
                word_end = at + rest.iter().take_while(|byte| is_word_byte(**byte)).count().max(1);
                return if has_semicolon { Some(";") } else { sql.get(at..word_end) };
            }
        }
        (scanner.is_open() && !mem::replace(&mut has_ended, true)).then_some("")
    })
}

fn queries(admission: &Admission, grant: &Grant) -> Vec<(&'static str, ArrayRef)> {
    let queries = admission.list(grant);
    let each = || queries.iter();
    vec![
        ("id", integers(each().map(|query| Some(query.id)))),
        ("caller", texts(each().map(|query| query.caller.to_string()))),
        ("elapsed_ms", integers(each().map(|query| Some(query.elapsed.as_millis() as u64)))),
        ("sql", texts(each().map(|query| &query.sql))),
    ]
}

async fn servers(cluster: &Cluster) -> Vec<(&'static str, ArrayRef)> {
    let servers = cluster.survey().await;
    let healthy: BooleanArray = servers.iter().map(|server| Some(server.is_healthy)).collect();
    let statuses = || servers.iter().map(|server| server.status.as_ref());
    vec![
        ("address", texts(servers.iter().map(|server| &server.address))),
        ("healthy", Arc::new(healthy)),
        ("running_queries", integers(statuses().map(|it| Some(it?.running_queries.into())))),
        ("reserved_bytes", integers(statuses().map(|it| Some(it?.reserved_bytes)))),
    ]
}

fn integers(values: impl IntoIterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(values.into_iter().map(|value| i64::try_from(value?).ok()).collect::<Int64Array>())
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_other_statements() {
        let parse = |sql| Command::parse(sql).unwrap();
        assert_eq!(parse(" show\nQueries ; "), Some(Command::ShowQueries));
        assert_eq!(parse("SHOW SERVERS"), Some(Command::ShowServers));
        assert_eq!(parse("kill 7;"), Some(Command::Kill(7)));
        assert_eq!(parse("KILL QUERY 7"), Some(Command::Kill(7)));
        assert_eq!(parse("-- c\nSHOW QUERIES"), Some(Command::ShowQueries));
        assert_eq!(parse("SHOW/* é */SERVERS; -- x"), Some(Command::ShowServers));
        assert_eq!(parse("KILL 7 -- 8"), Some(Command::Kill(7)));
        for other in ["-- KILL 7", "SHOW; SERVERS", "SHOW SERVERS; SELECT 1", "SHOW SERVERS /*"] {
            assert_eq!(parse(other), None);
        }
        for other in ["", "SHOW TABLES", "SHOW SERVERS now", "SELECT 'KILL 7'"] {
            assert_eq!(parse(other), None);
        }
        for malformed in ["KILL", "KILL x", "KILL -1", "KILL 1 2", "KILL 1/**/2", "KILL '1'"] {
            assert!(Command::parse(malformed).is_err());
        }
    }
}
