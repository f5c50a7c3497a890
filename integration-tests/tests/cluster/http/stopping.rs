//! Deadlines, callers who leave or dawdle, and failures in the middle of an answer.

use super::*;
use crate::harness::eventually;

const HEAVY: &str = "SELECT SUM((a.v + b.v) % 7) FROM t a, t b";

async fn wait_for_queries(cluster: &Cluster, count: usize) {
    let has_them = async || cluster.lines("SHOW QUERIES").await.len() == count;
    eventually(&format!("{count} queries run"), has_them).await;
}

#[tokio::test]
async fn a_deadline_or_a_closed_connection_stops_the_work() {
    let cluster = start().await;
    let address = &cluster.broker.address;
    assert_fails(post(address, "timeout=300ms", HEAVY), "504 DEADLINE_EXCEEDED", "deadline").await;
    // Before the answer's head, and after it.
    let silent = send_raw(address, &raw_query("HTTP/1.1", "timeout=1h", HEAVY)).await;
    let mut unread = send_raw(address, &raw_query("HTTP/1.1", "timeout=1h", ENDLESS)).await;
    unread.read_u8().await.unwrap();
    wait_for_queries(&cluster, 2).await;
    drop((silent, unread));
    cluster.wait_until_idle("the connections closed").await;
}

#[tokio::test]
async fn an_answer_that_is_not_read_ends_at_its_deadline() {
    let cluster = start().await;
    let response = post(&cluster.broker.address, "timeout=6s", ENDLESS).send().await.unwrap();
    assert_eq!(response.status(), 200);
    wait_for_queries(&cluster, 0).await;
    response.bytes().await.unwrap_err();
}

#[tokio::test]
async fn a_failure_after_the_first_byte_breaks_the_transfer() {
    let cluster = start().await;
    for (client, format) in clients().into_iter().zip(["format=csv", "format=json"]) {
        let request = client.post(url(&cluster.broker.address, format)).body(ENDLESS);
        let mut response = request.send().await.unwrap();
        assert_eq!(response.status(), 200);
        let id = cluster.answer("SHOW QUERIES").await.rows[0][0].to_string();
        cluster.answer(&format!("KILL {id}")).await;
        let mut received = Vec::new();
        while let Ok(chunk) = response.chunk().await {
            received.extend(chunk.expect("the answer ended as a whole one does"));
        }
        assert!(serde_json::from_slice::<Value>(&received).is_err());
    }

    // HTTP/2 may drop the last line along with the stream, so this is left to HTTP/1.1.
    let request = raw_query("HTTP/1.1", "format=csv&timeout=4s", ENDLESS);
    let reply = read_to_close(send_raw(&cluster.broker.address, &request).await).await;
    let last_line = reply.trim_end().lines().next_back().unwrap();
    assert_eq!(last_line, "\"error: the deadline passed before the query finished");

    let old = send_raw(&cluster.broker.address, &raw_query("HTTP/1.0", "", ENDLESS)).await;
    let reply = read_to_close(old).await;
    assert!(reply.contains(" 422 ") && reply.contains("needs HTTP/1.1"), "{reply:.500}");
}

#[tokio::test]
async fn slow_and_oversized_requests_are_turned_away() {
    let cluster = Cluster::start(1);
    let address = &cluster.broker.address;
    let mute = [send_raw(address, "").await, send_raw(address, "PRI * HTTP").await];

    let whole = raw_query("HTTP/1.1", "timeout=200ms", "SELECT 1");
    let reply = read_to_close(send_raw(address, &whole[..whole.len() - 1]).await).await;
    assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");

    let head = "POST /v1/query HTTP/1.1\r\nhost: x\r\n";
    let too_many = (16 << 20) + 1;
    let announced = format!("{head}content-length: {too_many}\r\n\r\n");
    let chunk = " ".repeat(too_many);
    let unannounced = format!("{head}transfer-encoding: chunked\r\n\r\n{too_many:x}\r\n{chunk}");
    for request in [announced, unannounced] {
        let reply = read_to_close(send_raw(address, &request).await).await;
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("16 MiB"), "{reply}");
    }
    for connection in mute {
        assert_eq!(read_to_close(connection).await, "");
    }
}
