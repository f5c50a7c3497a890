//! The public gRPC API, in the few forms that tests need.

use std::fmt::Debug;

use arrow::{array::RecordBatch, compute::concat_batches};
use futures::{Stream, TryStreamExt, stream};
use tamis_common::{ipc, rpc};
use tamis_proto::v1::{
    Diagnostics, Encoding, LoadOptions, LoadRequest, LoadResponse, QueryRequest, QueryResponse,
    load_request::Step, query_service_client::QueryServiceClient,
    table_service_client::TableServiceClient,
};
use tonic::{Code, Request, Status, transport::Channel};

use super::{Answer, PATIENCE, evaluate, eventually};

pub fn request(sql: &str) -> QueryRequest {
    QueryRequest { sql: sql.to_owned(), ..Default::default() }
}

/// Asserts that a call failed with this code, and a message that holds `mention`.
#[track_caller]
pub fn assert_refused(outcome: Result<impl Debug, Status>, code: Code, mention: &str) {
    let status = match outcome {
        Ok(reply) => panic!("expected {code:?}, got {:.500}", format!("{reply:?}")),
        Err(status) => status,
    };
    assert_eq!(status.code(), code, "{status}");
    assert!(status.message().contains(mention), "`{mention}` is missing from: {status}");
}

/// How a load is cut up. 0 leaves the choice to the broker.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub segment_rows: u32,
    pub file_rows: u32,
}

impl Layout {
    pub const fn new(segment_rows: u32, file_rows: u32) -> Self {
        Self { segment_rows, file_rows }
    }

    pub fn options(self, table: &str) -> LoadOptions {
        let Self { segment_rows, file_rows } = self;
        LoadOptions { table: table.to_owned(), segment_rows, file_rows, ..Default::default() }
    }
}

#[derive(Clone)]
pub struct Client {
    channel: Channel,
}

impl Client {
    pub fn new(address: &str) -> Self {
        Self { channel: rpc::channel(address).unwrap() }
    }

    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    /// Keeps gRPC's default limit of 4 MiB a message, as a user's client would.
    pub fn query_service(&self) -> QueryServiceClient<Channel> {
        QueryServiceClient::new(self.channel())
    }

    pub async fn unary(&self, request: QueryRequest) -> Result<QueryResponse, Status> {
        Ok(self.query_service().query(patient(request)).await?.into_inner())
    }

    pub async fn stream(&self, request: QueryRequest) -> Result<Vec<QueryResponse>, Status> {
        let mut service = self.query_service().max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
        service.stream_query(patient(request)).await?.into_inner().try_collect().await
    }

    /// Streams the result as Arrow, and checks what must hold of every answer.
    pub async fn run(&self, mut request: QueryRequest) -> Result<Answer, Status> {
        let sql = request.sql.clone();
        request.set_encoding(Encoding::Arrow);
        let messages = self.stream(request).await?;
        let stats = messages.last().and_then(|last| last.stats).expect("no stats came last");
        let pruned = stats.segments_pruned_by_min_max
            + stats.segments_pruned_by_bloom
            + stats.segments_pruned_by_limit;
        if pruned + stats.segments_scanned != stats.segments_total {
            return Err(Status::unknown(format!("segment counts don't add up: {stats:?}: {sql}")));
        }
        let batches: Vec<_> = messages
            .iter()
            .filter(|message| !message.arrow_ipc.is_empty())
            .flat_map(|message| ipc::decode(message.arrow_ipc.clone()).unwrap())
            .collect();
        let schema = batches.first().expect("no message carried a schema").schema();
        let versions = messages.into_iter().flat_map(|message| message.versions).collect();
        Ok(Answer { stats, versions, ..Answer::new(&concat_batches(&schema, &batches).unwrap()) })
    }

    pub async fn run_with(&self, sql: &str, diagnostics: Diagnostics) -> Result<Answer, Status> {
        self.run(QueryRequest { diagnostics: Some(diagnostics), ..request(sql) }).await
    }

    pub async fn answer(&self, sql: &str) -> Answer {
        self.run(request(sql)).await.unwrap_or_else(|status| panic!("{sql}: {status}"))
    }

    /// Each row of the answer, with spaces between its values.
    pub async fn lines(&self, sql: &str) -> Vec<String> {
        self.answer(sql).await.lines()
    }

    /// The addresses that SHOW SERVERS calls healthy.
    pub async fn healthy_servers(&self) -> Vec<String> {
        let servers = self.answer("SHOW SERVERS").await.rows.into_iter();
        servers.filter(|row| row[1].to_string() == "true").map(|row| row[0].to_string()).collect()
    }

    pub async fn wait_until_healthy(&self, address: &str) {
        let is_healthy = async || self.healthy_servers().await.iter().any(|seen| seen == address);
        eventually(&format!("the broker finds {address} healthy"), is_healthy).await;
    }

    /// Sends a load's messages exactly as given.
    pub async fn load_steps(
        &self,
        steps: impl Stream<Item = Step> + Send + 'static,
    ) -> Result<LoadResponse, Status> {
        let messages = futures::StreamExt::map(steps, |step| LoadRequest { step: Some(step) });
        let mut service = TableServiceClient::new(self.channel());
        Ok(service.load(patient(messages)).await?.into_inner())
    }

    pub async fn try_load(
        &self,
        options: LoadOptions,
        rows: &RecordBatch,
    ) -> Result<LoadResponse, Status> {
        let rows = Step::ArrowIpc(ipc::encode(rows).unwrap());
        self.load_steps(stream::iter([Step::Options(options), rows, Step::Commit(true)])).await
    }

    pub async fn load(&self, table: &str, layout: Layout, rows: &RecordBatch) -> LoadResponse {
        let outcome = self.try_load(layout.options(table), rows).await;
        outcome.unwrap_or_else(|status| panic!("loading {table} as {layout:?}: {status}"))
    }

    /// Loads the rows that DataFusion gives for `select`.
    pub async fn load_sql(&self, table: &str, layout: Layout, select: &str) -> LoadResponse {
        self.load(table, layout, &evaluate(select).await).await
    }
}

fn patient<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(PATIENCE);
    request
}
