//! An OTLP receiver, for gRPC and for HTTP.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::{KeyValue, any_value::Value},
};
use prost::Message;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::harness::eventually;

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace_id: String,
    pub id: String,
    pub parent_id: String,
    pub start_nanos: u64,
    pub end_nanos: u64,
    /// Its process's, then its own.
    pub attributes: BTreeMap<String, String>,
    pub events: Vec<String>,
}

#[derive(Default)]
pub struct Received {
    pub spans: Vec<Span>,
    pub metric_names: BTreeSet<String>,
    /// Every header and byte that came.
    pub everything: String,
}

#[derive(Clone)]
pub struct Collector {
    pub endpoint: String,
    received: Arc<Mutex<Received>>,
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn as_text(attribute: &KeyValue) -> (String, String) {
    let text = match attribute.value.clone().unwrap().value.unwrap() {
        Value::StringValue(text) => text,
        Value::IntValue(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    (attribute.key.clone(), text)
}

impl Collector {
    async fn bind() -> (Self, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        (Self { endpoint, received: Arc::default() }, listener)
    }

    pub async fn grpc() -> Self {
        let (collector, listener) = Self::bind().await;
        let server = Server::builder()
            .add_service(TraceServiceServer::new(collector.clone()))
            .add_service(MetricsServiceServer::new(collector.clone()));
        tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
        collector
    }

    pub async fn http() -> Self {
        let (collector, listener) = Self::bind().await;
        let shared = collector.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(shared.clone().answer_post(socket));
            }
        });
        collector
    }

    pub fn received(&self) -> MutexGuard<'_, Received> {
        self.received.lock().unwrap()
    }

    /// All spans so far, once `count` of them have this name.
    pub async fn spans_with(&self, count: usize, name: &str) -> Vec<Span> {
        let found = || self.received().spans.iter().filter(|span| span.name == name).count();
        eventually(&format!("{count} of `{name}` arrive"), async || found() >= count).await;
        self.received().spans.clone()
    }

    async fn answer_post(self, socket: TcpStream) -> io::Result<()> {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head).await? > 0 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?.parse().unwrap()];
        socket.read_exact(&mut body).await?;
        self.received().everything += &head;
        match head.split(' ').nth(1) {
            Some("/v1/traces") => self.take_traces(Message::decode(&body[..]).unwrap()),
            Some("/v1/metrics") => self.take_metrics(Message::decode(&body[..]).unwrap()),
            _ => panic!("an unexpected request: {head}"),
        }
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").await
    }

    fn take_traces(&self, request: ExportTraceServiceRequest) {
        let mut received = self.received();
        received.everything += &String::from_utf8_lossy(&request.encode_to_vec());
        for process in request.resource_spans {
            let resource = process.resource.unwrap().attributes;
            let spans = process.scope_spans.into_iter().flat_map(|scope| scope.spans);
            received.spans.extend(spans.map(|span| Span {
                name: span.name,
                trace_id: hex(&span.trace_id),
                id: hex(&span.span_id),
                parent_id: hex(&span.parent_span_id),
                start_nanos: span.start_time_unix_nano,
                end_nanos: span.end_time_unix_nano,
                attributes: resource.iter().chain(&span.attributes).map(as_text).collect(),
                events: span.events.into_iter().map(|event| event.name).collect(),
            }));
        }
    }

    fn take_metrics(&self, request: ExportMetricsServiceRequest) {
        let scopes = request.resource_metrics.into_iter().flat_map(|it| it.scope_metrics);
        self.received().metric_names.extend(scopes.flat_map(|it| it.metrics).map(|it| it.name));
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.take_traces(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Collector {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        self.take_metrics(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}
