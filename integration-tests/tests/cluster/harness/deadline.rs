//! A call that states a deadline and leaves it to the broker to keep.
//!
//! Tonic's client would give up by itself, and so hide a broker that never answers.

use std::time::Duration;

use prost::Message;
use tamis_proto::v1::QueryRequest;
use tokio::{net::TcpStream, time::timeout};
use tonic::{Code, Status, codegen::http};

use super::PROMPTLY;

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Query,
    StreamQuery,
}

/// Fails the test unless the call ends promptly once its deadline has passed.
pub async fn call_with_deadline(
    address: &str,
    method: Method,
    request: &QueryRequest,
    deadline: Duration,
) -> Result<(), Status> {
    let (mut sender, connection) =
        h2::client::handshake(TcpStream::connect(address).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    let head = http::Request::post(format!("http://{address}/tamis.v1.QueryService/{method:?}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", format!("{}m", deadline.as_millis()));
    let (reply, mut body) = sender.send_request(head.body(()).unwrap(), false).unwrap();
    let length = (request.encoded_len() as u32).to_be_bytes();
    let uncompressed = [0];
    let frame = [&uncompressed[..], &length, &request.encode_to_vec()].concat();
    body.send_data(frame.into(), true).unwrap();

    let outcome = async {
        let (head, mut body) = reply.await.unwrap().into_parts();
        if let Some(status) = Status::from_header_map(&head.headers) {
            return status;
        }
        while let Some(data) = body.data().await {
            body.flow_control().release_capacity(data.unwrap().len()).unwrap();
        }
        Status::from_header_map(&body.trailers().await.unwrap().unwrap()).unwrap()
    };
    let status = timeout(deadline + PROMPTLY, outcome).await;
    let status = status.unwrap_or_else(|_| panic!("no reply to {:.200}", request.sql));
    if status.code() == Code::Ok { Ok(()) } else { Err(status) }
}
