//! The life cycle of tables: every call that reads or changes a table's log but writes no rows.
//!
//! A caller learns nothing of a table that it may not read, not even that it exists.

mod columns;
mod grpc;
mod measure;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use tamis_common::{
    Error, Result,
    catalog::{Catalog, Landed, Operation, Proposal, Removal, Snapshot},
};
use tamis_proto::v1::{
    AlterRequest, ChangeResponse, ColumnDescription, Commit, CreateRequest, DescribeRequest,
    DropRequest, HistoryRequest, RestoreRequest, TableDescription,
};
use tokio::sync::Semaphore;

pub use self::grpc::service;
use crate::{api::Caller, cluster::Cluster, load::Loader, sql::type_name};

const DEFAULT_HISTORY_LIMIT: u32 = 100;
/// Each commit costs a request to the store.
const MAX_HISTORY_LIMIT: u32 = 10_000;
/// A measurement reads a whole table, and takes no query's slot.
const MEASUREMENTS_AT_ONCE: usize = 1;

pub struct Tables {
    catalog: Arc<Catalog>,
    cluster: Arc<Cluster>,
    loader: Arc<Loader>,
    measurements: Semaphore,
}

impl Tables {
    pub fn new(catalog: Arc<Catalog>, cluster: Arc<Cluster>, loader: Arc<Loader>) -> Self {
        Self { catalog, cluster, loader, measurements: Semaphore::new(MEASUREMENTS_AT_ONCE) }
    }

    /// In order of name.
    pub async fn snapshots(&self, caller: &Caller) -> Result<Vec<Arc<Snapshot>>> {
        self.catalog.tables(&|name| caller.grant.may_read(name)).await
    }

    pub async fn list(&self, caller: &Caller) -> Result<Vec<TableDescription>> {
        Ok(self.snapshots(caller).await?.iter().map(|snapshot| description(snapshot)).collect())
    }

    /// Sees every commit that any broker has acknowledged, so a consumer can resume from it.
    pub async fn describe(
        &self,
        caller: &Caller,
        request: DescribeRequest,
    ) -> Result<TableDescription> {
        let snapshot = self.newest(caller, &request.table).await?;
        let mut described = description(&snapshot);
        if request.measure {
            // It is never closed.
            let _turn = self.measurements.acquire().await;
            measure::add_usage(&self.cluster, &snapshot, &mut described.columns).await?;
        }
        Ok(described)
    }

    async fn history(&self, caller: &Caller, request: HistoryRequest) -> Result<Vec<Commit>> {
        check_read(caller, &request.table)?;
        let limit = match request.limit {
            0 => DEFAULT_HISTORY_LIMIT,
            limit @ ..=MAX_HISTORY_LIMIT => limit,
            _ => return Err(Error::Invalid(format!("limit is at most {MAX_HISTORY_LIMIT}"))),
        };
        let may_read = |name: &str| caller.grant.may_read(name);
        self.catalog.history(&request.table, limit as usize, &may_read).await
    }

    async fn create(&self, caller: &Caller, request: CreateRequest) -> Result<ChangeResponse> {
        caller.grant.check_load(&request.table)?;
        let schema = columns::changed(&Schema::empty(), &request.columns, &[])?;
        let target = self.catalog.begin_load(&request.table, None, None).await?;
        let mut proposal = self.propose(Operation::Create, schema, &target.table_id)?;
        proposal.settings = request.settings.unwrap_or_default();
        proposal.settings.fixed_columns.get_or_insert(true);
        self.catalog.commit(&request.table, proposal).await.map(response)
    }

    async fn alter(&self, caller: &Caller, request: AlterRequest) -> Result<ChangeResponse> {
        caller.grant.check_load(&request.table)?;
        let table = self.newest(caller, &request.table).await?;
        let schema = columns::changed(&table.schema, &request.add_columns, &request.widen_columns)?;
        let mut proposal = self.propose(Operation::Alter, schema, &table.id)?;
        proposal.settings = request.settings.unwrap_or_default();
        proposal.began_at = Some(table.version);
        self.catalog.commit(&table.name, proposal).await.map(response)
    }

    async fn drop_table(&self, caller: &Caller, request: DropRequest) -> Result<ChangeResponse> {
        caller.grant.check_load(&request.table)?;
        let table = self.newest(caller, &request.table).await?;
        let mut proposal = self.propose(Operation::Drop, table.schema.clone(), &table.id)?;
        proposal.remove = Removal::All;
        proposal.expected_version = request.expected_version;
        proposal.began_at = Some(table.version);
        self.catalog.commit(&table.name, proposal).await.map(response)
    }

    async fn restore(&self, caller: &Caller, request: RestoreRequest) -> Result<ChangeResponse> {
        let RestoreRequest { table, version, expected_version } = request;
        caller.grant.check_load(&table)?;
        let may_read = |name: &str| caller.grant.may_read(name);
        self.catalog.restore(&table, version, expected_version, &may_read).await.map(response)
    }

    async fn newest(&self, caller: &Caller, table: &str) -> Result<Arc<Snapshot>> {
        check_read(caller, table)?;
        self.catalog.newest(table, &|name| caller.grant.may_read(name)).await
    }

    fn propose(&self, operation: Operation, schema: SchemaRef, table_id: &str) -> Result<Proposal> {
        Ok(Proposal::new(operation, schema, self.catalog.stage(table_id)?))
    }
}

fn check_read(caller: &Caller, table: &str) -> Result<()> {
    if caller.grant.may_read(table) {
        return Ok(());
    }
    Err(Error::Forbidden(format!("this caller may not read the table {table:.256}")))
}

fn description(snapshot: &Snapshot) -> TableDescription {
    let columns = snapshot.schema.fields().iter().map(|field| ColumnDescription {
        name: field.name().clone(),
        r#type: type_name(field.data_type()),
        ..ColumnDescription::default()
    });
    TableDescription {
        name: snapshot.name.clone(),
        version: snapshot.version,
        rows: snapshot.rows(),
        segments: snapshot.segments(),
        files: snapshot.live().len(),
        bytes: snapshot.bytes(),
        columns: columns.collect(),
        settings: Some((&snapshot.settings).into()),
        source_offsets: snapshot.offsets().map(|(name, offset)| (name.into(), offset)).collect(),
    }
}

fn response(landed: Landed) -> ChangeResponse {
    let Landed { version, rows_removed, files_added, files_removed, .. } = landed;
    ChangeResponse { version, rows_removed, files_added, files_removed }
}
