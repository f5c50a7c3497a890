//! `$1`, `$2` and so on.

use tamis_proto::v1::{QueryRequest, Value, ValueList, value::Kind};
use tonic::Code;

use crate::harness::{Cluster, Layout, assert_refused, request};

fn bound(sql: &str, params: impl IntoIterator<Item = Kind>) -> QueryRequest {
    QueryRequest { params: values(params), ..request(sql) }
}

fn values(kinds: impl IntoIterator<Item = Kind>) -> Vec<Value> {
    kinds.into_iter().map(|kind| Value { kind: Some(kind) }).collect()
}

fn list(kinds: impl IntoIterator<Item = Kind>) -> Kind {
    Kind::List(ValueList { values: values(kinds) })
}

fn text(value: &str) -> Kind {
    Kind::Text(value.to_owned())
}

async fn start() -> Cluster {
    let cluster = Cluster::start(2);
    let select = "SELECT CAST(value AS SMALLINT) AS n, 'name ' || value AS name, value = 7 AS flag,
                         CAST(CAST(value AS INT) AS DATE) AS day, CAST(value AS DOUBLE) / 2 AS half
                  FROM range(100)";
    cluster.load_sql("t", Layout::new(10, 20), select).await;
    cluster
}

/// Repeated statements also show that a cached plan keeps nothing of an earlier call's values.
#[tokio::test]
async fn each_call_is_answered_for_its_own_values() {
    use Kind::{Bool, Float, Int, Null, Uint};
    let cluster = start().await;
    for (condition, params, expected) in [
        ("n = $1", vec![Int(3)], "3"),
        ("n = $1", vec![Int(94)], "94"),
        ("n = $1", vec![Int(65_539)], ""),
        ("n = $1", vec![Uint(u64::MAX)], ""),
        ("n = $1", vec![Float(5.0)], "5"),
        ("n = $1", vec![Float(5.5)], ""),
        ("n = $1", vec![Null(true)], ""),
        ("n = $1", vec![text("8")], "8"),
        ("n BETWEEN $2 AND $1", vec![Int(11), Int(9)], "9 10 11"),
        ("n = $1 OR n = $1 + 50", vec![Int(1)], "1 51"),
        ("half = $1", vec![Float(1.5)], "3"),
        ("flag = $1", vec![Bool(true)], "7"),
        ("day = $1", vec![text("1970-01-03")], "2"),
        ("name = $1", vec![text("name 42")], "42"),
        ("name = $1", vec![text("x' OR '1' = '1")], ""),
        ("name LIKE $1", vec![text("name 9_")], "90 91 92 93 94 95 96 97 98 99"),
        ("n = ANY($1)", vec![list([Int(70), Int(2), Int(70_000)])], "2 70"),
        ("n = ANY($1)", vec![list([Int(4), Null(true)])], "4"),
        ("n = ANY($1)", vec![list([])], ""),
        ("n = ANY($1)", vec![list((98..50_000).map(Int))], "98 99"),
        ("NOT (n = ANY($1))", vec![list([Int(4), Null(true)])], ""),
        ("name = ANY($1) AND n > $2", vec![list([text("name 1"), text("name 5")]), Int(1)], "5"),
    ] {
        let sql = format!("SELECT n FROM t WHERE {condition} ORDER BY n");
        let case = format!("{condition} with {:.200}", format!("{params:?}"));
        let answer = cluster.run(bound(&sql, params)).await;
        let answer = answer.unwrap_or_else(|status| panic!("{case}: {status}"));
        assert_eq!(answer.lines().join(" "), expected, "{case}");
    }
    for (limit, step, expected) in [(1, 10, "109"), (3, -1, "98 97 96")] {
        let sql = "SELECT n + $2 FROM t ORDER BY n DESC LIMIT $1";
        let answer = cluster.run(bound(sql, [Int(limit), Int(step)])).await.unwrap();
        assert_eq!(answer.lines().join(" "), expected);
    }
}

#[tokio::test]
async fn parameters_prune_like_literals() {
    let cluster = start().await;
    for (condition, param) in [("n = $1", Kind::Int(3)), ("n = ANY($1)", list([Kind::Int(3)]))] {
        let sql = format!("SELECT name FROM t WHERE {condition}");
        let answer = cluster.run(bound(&sql, [param])).await.unwrap();
        assert_eq!(answer.stats.segments_scanned, 1, "{condition}");
    }
}

#[tokio::test]
async fn missing_and_unfit_values_are_refused() {
    let cluster = start().await;
    for (sql, param, mention) in [
        ("SELECT n FROM t WHERE n = $1 OR n = $2", Kind::Int(1), "$2"),
        ("SELECT n FROM t WHERE n = $1", text("many"), "many"),
        ("SELECT n FROM t WHERE n = $1", list([Kind::Int(1)]), ""),
        ("SELECT n FROM t WHERE n = $0", Kind::Int(1), "$0"),
        ("SELECT n FROM t WHERE n = $4000000000", Kind::Int(1), "$4000000000"),
        ("SELECT n FROM t LIMIT $1", Kind::Int(-1), "LIMIT"),
    ] {
        assert_refused(cluster.run(bound(sql, [param])).await, Code::InvalidArgument, mention);
    }
}
