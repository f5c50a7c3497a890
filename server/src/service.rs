//! The gRPC calls that brokers and peers make.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::stream::BoxStream;
use tamis_proto::internal::{
    Command, FileSet, MeasureResponse, Page, PullRequest, Reply, StatusRequest, StatusResponse,
    WarmResponse, segments_server::Segments,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    run::{self, Node},
    usage,
};

/// A safeguard only: warming and measuring stop when their caller gives up.
const CHORE_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Service {
    node: Arc<Node>,
    incarnation: Bytes,
    id: String,
}

impl Service {
    pub fn new(node: Arc<Node>, id: String) -> Self {
        Self { node, id, incarnation: uuid::Uuid::new_v4().into_bytes().to_vec().into() }
    }
}

#[tonic::async_trait]
impl Segments for Service {
    type RunStream = ReceiverStream<Result<Reply, Status>>;
    type PullStream = BoxStream<'static, Result<Page, Status>>;

    async fn run(
        &self,
        request: Request<Streaming<Command>>,
    ) -> Result<Response<Self::RunStream>, Status> {
        let (replies, receiver) = mpsc::channel(2);
        tokio::spawn(run::serve(self.node.clone(), request.into_inner(), replies));
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn pull(
        &self,
        request: Request<PullRequest>,
    ) -> Result<Response<Self::PullStream>, Status> {
        Ok(Response::new(self.node.exchanges.pages(request.get_ref())?))
    }

    async fn status(&self, _: Request<StatusRequest>) -> Result<Response<StatusResponse>, Status> {
        Ok(Response::new(StatusResponse {
            running_queries: self.node.running_queries() as u32,
            reserved_bytes: self.node.compute.memory.used_bytes() as u64,
            incarnation: self.incarnation.clone(),
            id: self.id.clone(),
            draining: self.node.draining.is_cancelled(),
        }))
    }

    async fn warm(&self, request: Request<FileSet>) -> Result<Response<WarmResponse>, Status> {
        self.node.holdings.warm(request.get_ref(), &self.node.compute.allow(CHORE_TIMEOUT)).await?;
        Ok(Response::new(WarmResponse {}))
    }

    async fn measure(
        &self,
        request: Request<FileSet>,
    ) -> Result<Response<MeasureResponse>, Status> {
        let allowance = self.node.compute.allow(CHORE_TIMEOUT);
        let _stop_work = allowance.control.cancel_on_drop();
        let columns = usage::measure(&self.node.holdings, request.get_ref(), &allowance).await?;
        Ok(Response::new(MeasureResponse { columns }))
    }
}
