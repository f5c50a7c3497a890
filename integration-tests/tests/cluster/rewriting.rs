//! The write path: ingest, changes of columns, layout, removal of rows, and upkeep.

mod columns;
mod ingest;
mod layout;
mod memory;
mod races;
mod removal;
mod upkeep;

use arrow::array::RecordBatch;
use tamis_common::ipc;
use tamis_proto::v1::{
    AlterRequest, ChangeResponse, DeleteRequest, DescribeRequest, IngestRequest, LoadOptions,
    LoadResponse, TableDescription, TableRequest, TableSettings, TimeRange, load_options::Replace,
    table_service_client::TableServiceClient,
};
use tonic::{Status, transport::Channel};

use crate::harness::{Client, evaluate};

/// The calls that change the table `t`.
pub struct Writer(TableServiceClient<Channel>);

impl Writer {
    pub fn new(client: &Client) -> Self {
        Self(TableServiceClient::new(client.channel()))
    }

    pub async fn ingest_rows(
        &self,
        options: LoadOptions,
        rows: &RecordBatch,
    ) -> Result<LoadResponse, Status> {
        let request =
            IngestRequest { options: Some(options), arrow_ipc: ipc::encode(rows).unwrap() };
        Ok(self.0.clone().ingest(request).await?.into_inner())
    }

    async fn ingest(&self, options: LoadOptions, select: &str) -> Result<LoadResponse, Status> {
        self.ingest_rows(options, &evaluate(select).await).await
    }

    async fn append(&self, select: &str) -> LoadResponse {
        self.ingest(plain(), select).await.unwrap_or_else(|status| panic!("{select}: {status}"))
    }

    pub async fn delete(&self, condition: &str) -> Result<ChangeResponse, Status> {
        self.delete_as_of(condition, None).await
    }

    async fn delete_as_of(
        &self,
        condition: &str,
        expected_version: Option<u64>,
    ) -> Result<ChangeResponse, Status> {
        let request =
            DeleteRequest { table: "t".into(), condition: condition.into(), expected_version };
        Ok(self.0.clone().delete(request).await?.into_inner())
    }

    pub async fn compact(&self) -> Result<ChangeResponse, Status> {
        Ok(self.0.clone().compact(TableRequest { table: "t".into() }).await?.into_inner())
    }

    async fn alter(&self, settings: TableSettings) {
        let request =
            AlterRequest { table: "t".into(), settings: Some(settings), ..Default::default() };
        self.0.clone().alter(request).await.unwrap();
    }

    async fn describe(&self) -> TableDescription {
        let request = DescribeRequest { table: "t".into(), measure: false };
        self.0.clone().describe(request).await.unwrap().into_inner()
    }

    /// Each column's name and type.
    async fn columns(&self) -> Vec<String> {
        let columns = self.describe().await.columns.into_iter();
        columns.map(|column| format!("{} {}", column.name, column.r#type)).collect()
    }
}

fn plain() -> LoadOptions {
    LoadOptions { table: "t".into(), ..LoadOptions::default() }
}

/// For a table whose files each keep to one day of `at`.
fn daily() -> LoadOptions {
    LoadOptions { time_column: "at".into(), ..plain() }
}

/// The SQL for a time so many hours into 1970.
pub fn at_hour(hours: &str) -> String {
    format!("to_timestamp_seconds(({hours}) * 3600) AS at")
}

/// Replaces these hours, which lie in January 1970.
pub fn replacing(from_hour: u64, to_hour: u64) -> Option<Replace> {
    let [from, to] = [from_hour, to_hour]
        .map(|hour| format!("1970-01-{:02}T{:02}:00:00Z", 1 + hour / 24, hour % 24));
    Some(Replace::ReplaceRange(TimeRange { from, to }))
}
