//! Streams a query's result as Arrow over gRPC: `cargo run --example query`.

use std::{env, time::Duration};

use anyhow::Result;
use arrow::{ipc::reader::StreamReader, util::pretty::print_batches};
use tamis_proto::v1::{
    Encoding, QueryRequest, Value, query_service_client::QueryServiceClient, value::Kind,
};
use tonic::Request;

const SQL: &str = "SELECT service, COUNT(*) AS errors FROM events WHERE status >= $1
                   GROUP BY service ORDER BY errors DESC, service LIMIT 3";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let broker = env::var("TAMIS_BROKER").unwrap_or("127.0.0.1:7400".into());
    let mut client = QueryServiceClient::connect(format!("http://{broker}")).await?;

    let mut request = Request::new(QueryRequest {
        sql: SQL.into(),
        params: vec![Value { kind: Some(Kind::Int(500)) }],
        encoding: Encoding::Arrow.into(),
        ..QueryRequest::default()
    });
    request.set_timeout(Duration::from_secs(30));

    let mut replies = client.stream_query(request).await?.into_inner();
    let mut batches = Vec::new();
    while let Some(reply) = replies.message().await? {
        if !reply.arrow_ipc.is_empty() {
            for batch in StreamReader::try_new(&reply.arrow_ipc[..], None)? {
                batches.push(batch?);
            }
        }
    }
    Ok(print_batches(&batches)?)
}
