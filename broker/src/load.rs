//! `TableService.Load`: gives rows the table's types, deals them out to servers to be built into
//! files, and commits those files at once. Until then the table is untouched.

mod columns;
mod dealer;
mod layout;
mod pieces;
mod send;

#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use tamis_common::{
    Allowance, Compute, Error, Result, Spread,
    catalog::{Catalog, FileEntry},
    ipc, rpc,
};
use tamis_proto::v1::{
    LoadOptions, LoadRequest, LoadResponse,
    load_request::Step,
    table_service_server::{TableService, TableServiceServer},
};
use tonic::{Request, Response, Status, Streaming};

use self::{dealer::Dealer, layout::Layout, send::Builders};
use crate::{api::Caller, cluster::Cluster};

/// Every process keeps every request id in memory.
const MAX_REQUEST_ID_BYTES: usize = 256;

pub struct Loader {
    builders: Arc<Builders>,
    compute: Compute,
}

pub fn service(
    catalog: Arc<Catalog>,
    cluster: Arc<Cluster>,
    compute: Compute,
) -> TableServiceServer<Loader> {
    let builders = Arc::new(Builders { catalog, cluster, turn: AtomicUsize::new(0) });
    TableServiceServer::new(Loader { builders, compute })
        .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES)
}

#[tonic::async_trait]
impl TableService for Loader {
    async fn load(
        &self,
        request: Request<Streaming<LoadRequest>>,
    ) -> Result<Response<LoadResponse>, Status> {
        let allowance =
            self.compute.allow(rpc::timeout_of(request.metadata()).unwrap_or(Duration::MAX));
        let _stop_builds = allowance.control.cancel_on_drop();
        let caller = Caller::of(&request)?;
        let mut messages = request.into_inner();
        let load = async {
            match next_step(&mut messages).await? {
                Step::Options(options) => {
                    caller.grant.check_load(&options.table)?;
                    self.run(options, messages, &allowance).await
                }
                _ => Err(Error::Invalid("a load must start with its options".into())),
            }
        };
        Ok(Response::new(allowance.control.guard(load).await?))
    }
}

impl Loader {
    async fn run(
        &self,
        options: LoadOptions,
        mut messages: Streaming<LoadRequest>,
        allowance: &Allowance,
    ) -> Result<LoadResponse> {
        let catalog = &self.builders.catalog;
        let layout = Layout::new(&options)?;
        let request_id = request_id(&options)?;
        let target = catalog.begin_load(&options.table, request_id).await?;
        if let Some(version) = target.loaded_as {
            return Ok(repeated(version));
        }
        let mut schema = target.latest.as_ref().map(|latest| latest.schema.clone());
        let mut dealer = Dealer::new(self.builders.clone(), allowance.clone(), layout, &target)?;
        let mut has_data = false;
        loop {
            match next_step(&mut messages).await? {
                Step::ArrowIpc(message) => {
                    deal(message, &mut schema, &mut dealer, allowance).await?
                }
                Step::Commit(true) => break,
                Step::Commit(false) => return Err(aborted()),
                Step::Options(_) => {
                    return Err(Error::Invalid("a load has options only once".into()));
                }
            }
            has_data = true;
        }
        let schema = schema.filter(|_| has_data).ok_or_else(|| {
            Error::Invalid("a load must send at least one arrow_ipc, even with no rows".into())
        })?;

        let files = dealer.finish().await?;
        let total = |part: fn(&FileEntry) -> u64| files.files().map(part).sum();
        let (rows, segments, bytes) =
            (total(|f| f.rows), total(|f| f.segments), total(|f| f.bytes));
        let landed = catalog.commit(&options.table, &schema, request_id, files).await?;
        Ok(if landed.is_repeat {
            repeated(landed.version)
        } else {
            LoadResponse { version: landed.version, rows, segments, bytes, already_loaded: false }
        })
    }
}

/// Passes one message's rows on. The first message of a new table sets its `schema`.
async fn deal(
    message: Bytes,
    schema: &mut Option<SchemaRef>,
    dealer: &mut Dealer,
    allowance: &Allowance,
) -> Result<()> {
    let not_arrow = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!("arrow_ipc is not a complete Arrow IPC stream: {cause}"))
    };
    let batches = match allowance.call(Spread::Serial, || ipc::decode(message)).await {
        // Arrow panics on some malformed input.
        Err(Error::Invalid(cause) | Error::Internal(cause)) => return Err(not_arrow(&cause)),
        decoded => decoded?,
    };
    let sent = batches.first().ok_or_else(|| not_arrow(&"it has no schema"))?.schema();
    let schema = match schema {
        Some(schema) => schema,
        None => schema.insert(columns::table_schema(&sent)?),
    };
    let order = columns::matching(&sent, schema)?;
    for batch in batches {
        dealer.push(batch.project(&order)?, schema).await?;
    }
    Ok(())
}

async fn next_step(messages: &mut Streaming<LoadRequest>) -> Result<Step> {
    let message = messages.message().await?.ok_or_else(aborted)?;
    message.step.ok_or_else(|| Error::Invalid("a message of the load is empty".into()))
}

fn aborted() -> Error {
    Error::Invalid("the load ended without a commit, so nothing was loaded".into())
}

fn request_id(options: &LoadOptions) -> Result<Option<&str>> {
    match options.request_id.len() {
        0 => Ok(None),
        1..=MAX_REQUEST_ID_BYTES => Ok(Some(&options.request_id)),
        _ => Err(Error::Invalid(format!("a request id has at most {MAX_REQUEST_ID_BYTES} bytes"))),
    }
}

fn repeated(version: u64) -> LoadResponse {
    LoadResponse { version, already_loaded: true, ..LoadResponse::default() }
}
