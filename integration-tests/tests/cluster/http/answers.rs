//! Formats, parameters, versions and errors.

use serde_json::{Value, json};

use super::*;

#[tokio::test]
async fn each_format_keeps_every_digit_over_either_protocol() {
    let cluster = start().await;
    let sql = r#"SELECT v + 9007199254740993 AS "Big", CAST('NaN' AS DOUBLE) AS x,
                 NULLIF('=a,b', '') AS s, NULLIF(v, 0) AS n FROM t WHERE v = 0"#;
    let object = r#"{"Big":9007199254740993,"x":"NaN","s":"=a,b","n":null}"#;
    let csv = |guard| format!("Big,x,s,n\n9007199254740993,NaN,\"{guard}=a,b\",\n");
    for client in clients() {
        for (options, accepted, expected) in [
            ("", "*/*", format!("[{object}]\n")),
            ("format=jsonl", "text/csv", format!("{object}\n")),
            ("", "text/html, text/csv;q=0.9", csv("'")),
            ("format=csv&formula_guard=false", "*/*", csv("")),
        ] {
            let request = client.post(url(&cluster.broker.address, options)).body(sql);
            assert_eq!(text(request.header("accept", accepted)).await, expected);
        }
    }
    let none =
        |options| text(post(&cluster.broker.address, options, "SELECT v FROM t WHERE v < 0"));
    assert_eq!([none("").await, none("format=csv").await], ["[]\n", "v\n"]);
    let twice = post(&cluster.broker.address, "", "SELECT v, v + 1 AS v FROM t WHERE v = 0");
    assert_eq!(text(twice).await, "[{\"v\":0,\"v_2\":1}]\n");
}

#[tokio::test]
async fn json_carries_parameters_and_a_version() {
    let cluster = start().await;
    let address = &cluster.broker.address;
    let body = r#"{"sql": "SELECT v, $2 AS big, $3 AS word FROM t WHERE v = ANY($1) ORDER BY v",
                   "params": [[7, 5], 18446744073709551615, "'; --"], "format": "jsonl"}"#;
    let row = |v| format!("{{\"v\":{v},\"big\":18446744073709551615,\"word\":\"'; --\"}}\n");
    assert_eq!(text(post_json(address, body)).await, row(5) + &row(7));

    let newest = cluster.load_sql("t", Layout::default(), "SELECT 7 AS v").await.version;
    for (field, version, count) in
        [("at_least_version", newest, 2), ("exact_version", newest - 1, 1)]
    {
        let body = json!({ "sql": "SELECT COUNT(*) AS n FROM t WHERE v = 7", field: version });
        let response = post_json(address, &body.to_string()).send().await.unwrap();
        assert_eq!(json_header(&response, "tamis-versions"), json!({ "t": version }));
        assert_eq!(json_header(&response, "tamis-stats")["segments_total"], 99 + count);
        assert_eq!(response.text().await.unwrap(), format!("[{{\"n\":{count}}}]\n"));
    }
}

#[tokio::test]
async fn a_body_may_start_with_a_byte_order_mark() {
    let cluster = start().await;
    let address = &cluster.broker.address;
    let plain = post(address, "", "\u{feff}SELECT 1 AS n");
    for request in [plain, post_json(address, "\u{feff}{\"sql\": \"SELECT 1 AS n\"}")] {
        assert_eq!(text(request).await, "[{\"n\":1}]\n");
    }
}

#[tokio::test]
async fn an_answer_of_many_chunks_is_whole() {
    let cluster = start().await;
    let sql = "SELECT v, repeat('x', 30) AS padding FROM t";
    for client in clients() {
        let json = text(client.post(url(&cluster.broker.address, "")).body(sql)).await;
        let rows: Vec<Value> = serde_json::from_str(&json).unwrap();
        let mut values: Vec<_> = rows.iter().map(|row| row["v"].as_u64().unwrap()).collect();
        values.sort_unstable();
        assert!(values.into_iter().eq(0..100_000));
    }
}

#[tokio::test]
async fn a_fault_has_a_status_and_names_its_cause() {
    const INVALID: &str = "400 INVALID_ARGUMENT";
    let mut cluster = start().await;
    let address = &cluster.broker.address.clone();
    for (options, sql, expected, mention) in [
        ("", "SELEC 1", INVALID, "SELEC"),
        ("", "SELECT 1 / (v - 5) FROM t WHERE v < 9", INVALID, "zero"),
        ("", "SELECT * FROM missing", "404 NOT_FOUND", "missing"),
        ("", r#"{"sql": "SELECT 1"}"#, INVALID, "Content-Type"),
        ("format=xml", "SELECT 1", INVALID, "`format`"),
        ("timeout=soon", "SELECT 1", INVALID, "`timeout`"),
        ("timout=1s", "SELECT 1", INVALID, "timout"),
        ("sql=SELECT+1", "", INVALID, "body"),
        ("exact_version=1&at_least_version=1", "SELECT 1", INVALID, "not both"),
    ] {
        assert_fails(post(address, options, sql), expected, mention).await;
    }
    let deep =
        format!(r#"{{"sql": "", "params": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (body, mention) in [
        ("SELECT 1", "JSON"),
        ("{}", "no `sql`"),
        (r#"{"query": "SELECT 1"}"#, "query"),
        (r#"{"sql": "SELECT $1, $2", "params": [1, {}]}"#, "$2: an object"),
        (&deep, "cannot hold a list"),
    ] {
        assert_fails(post_json(address, body), INVALID, mention).await;
    }
    let [client, _] = clients();
    assert_fails(post(address, "", "").body(vec![0xff]), INVALID, "UTF-8").await;
    assert_fails(client.get(url(address, "")), "405 INVALID_ARGUMENT", "GET").await;
    assert_fails(client.get(format!("http://{address}/v2")), "404 NOT_FOUND", "/v1/query").await;

    cluster.servers.clear();
    let response = post(address, "", "SELECT v FROM t").send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
}
