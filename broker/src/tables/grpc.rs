//! `tamis.v1.TableService`.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tamis_common::{Control, Error, Result, rpc};
use tamis_proto::v1::{
    AlterRequest, ChangeResponse, CreateRequest, DeleteRequest, DescribeRequest, DropRequest,
    HistoryRequest, HistoryResponse, IngestRequest, ListRequest, ListResponse, LoadRequest,
    LoadResponse, RestoreRequest, TableDescription, TableRequest,
    load_request::Step,
    table_service_server::{TableService, TableServiceServer},
};
use tonic::{Request, Response, Status, Streaming};

use super::Tables;
use crate::{api::Caller, load::Rows};

pub struct Grpc(Arc<Tables>);

type Reply<T> = Result<Response<T>, Status>;

pub fn service(tables: Arc<Tables>) -> TableServiceServer<Grpc> {
    TableServiceServer::new(Grpc(tables)).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES)
}

/// Hands `work` the caller, the timeout and the message, and holds it to that timeout.
async fn answer<M, T, F: Future<Output = Result<T>>>(
    request: Request<M>,
    work: impl FnOnce(Caller, Option<Duration>, M) -> F,
) -> Reply<T> {
    let (caller, timeout) = (Caller::of(&request)?, rpc::timeout_of(request.metadata()));
    let work = work(caller, timeout, request.into_inner());
    Ok(Response::new(Control::new(timeout.unwrap_or(Duration::MAX)).guard(work).await?))
}

#[tonic::async_trait]
impl TableService for Grpc {
    async fn load(&self, request: Request<Streaming<LoadRequest>>) -> Reply<LoadResponse> {
        answer(request, |caller, timeout, mut messages| async move {
            let Step::Options(options) = next_step(&mut messages).await? else {
                return Err(Error::Invalid("a load must start with its options".into()));
            };
            let rows = stream::try_unfold(messages, next_rows).boxed();
            self.0.loader.load(&caller, timeout, options, rows).await
        })
        .await
    }

    async fn ingest(&self, request: Request<IngestRequest>) -> Reply<LoadResponse> {
        answer(request, |caller, timeout, IngestRequest { options, arrow_ipc }| async move {
            let options = options.ok_or_else(|| Error::Invalid("options are missing".into()))?;
            let rows = stream::iter([Ok(Rows::Ipc(arrow_ipc))]).boxed();
            self.0.loader.load(&caller, timeout, options, rows).await
        })
        .await
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Reply<ChangeResponse> {
        answer(request, |caller, timeout, message| async move {
            self.0.loader.delete(&caller, timeout, message).await
        })
        .await
    }

    async fn compact(&self, request: Request<TableRequest>) -> Reply<ChangeResponse> {
        answer(request, |caller, timeout, message| async move {
            self.0.loader.compact(&caller, timeout, &message.table).await
        })
        .await
    }

    async fn create(&self, request: Request<CreateRequest>) -> Reply<ChangeResponse> {
        answer(request, |caller, _, it| async move { self.0.create(&caller, it).await }).await
    }

    async fn alter(&self, request: Request<AlterRequest>) -> Reply<ChangeResponse> {
        answer(request, |caller, _, it| async move { self.0.alter(&caller, it).await }).await
    }

    async fn drop(&self, request: Request<DropRequest>) -> Reply<ChangeResponse> {
        answer(request, |caller, _, it| async move { self.0.drop_table(&caller, it).await }).await
    }

    async fn restore(&self, request: Request<RestoreRequest>) -> Reply<ChangeResponse> {
        answer(request, |caller, _, it| async move { self.0.restore(&caller, it).await }).await
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<ListResponse> {
        answer(request, |caller, _, _| async move {
            Ok(ListResponse { tables: self.0.list(&caller).await? })
        })
        .await
    }

    async fn describe(&self, request: Request<DescribeRequest>) -> Reply<TableDescription> {
        answer(request, |caller, _, it| async move { self.0.describe(&caller, it).await }).await
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Reply<HistoryResponse> {
        answer(request, |caller, _, message| async move {
            Ok(HistoryResponse { commits: self.0.history(&caller, message).await? })
        })
        .await
    }
}

/// `None` at the commit, which is the only way for a load's rows to end well.
async fn next_rows(
    mut messages: Streaming<LoadRequest>,
) -> Result<Option<(Rows, Streaming<LoadRequest>)>> {
    match next_step(&mut messages).await? {
        Step::ArrowIpc(message) => Ok(Some((Rows::Ipc(message), messages))),
        Step::Commit(true) => Ok(None),
        Step::Commit(false) => Err(aborted()),
        Step::Options(_) => Err(Error::Invalid("a load has options only once".into())),
    }
}

async fn next_step(messages: &mut Streaming<LoadRequest>) -> Result<Step> {
    let message = messages.message().await?.ok_or_else(aborted)?;
    message.step.ok_or_else(|| Error::Invalid("a message of the load is empty".into()))
}

fn aborted() -> Error {
    Error::Invalid("the load ended without a commit, so nothing was loaded".into())
}
