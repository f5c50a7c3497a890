//! Turns the rows of a load into segment files in the store.

mod blocks;
mod files;
mod message;

use std::{sync::Arc, time::Duration};

use tamis_aggregate::Reservation;
use tamis_common::{Allowance, Compute, Error, Result, Spread, catalog::Catalog, rpc};
use tamis_proto::internal::{
    BuildOptions, BuildRequest, BuildResponse,
    build_request::Step,
    build_service_server::{BuildService, BuildServiceServer},
};
use tonic::{Request, Response, Status, Streaming};

use self::{blocks::Pending, files::Files};

/// A block's rows and an unfinished file may each take this share of the memory limit. With their
/// copies, one call then leaves about half for others.
const MEMORY_SHARES: usize = 16;
/// A column of texts is received, joined, converted, compressed and packed.
const BLOCK_COPIES: usize = 5;
/// A file's buffer doubles as it grows.
const FILE_COPIES: usize = 2;

pub struct Builder {
    catalog: Arc<Catalog>,
    compute: Compute,
}

pub fn service(catalog: Arc<Catalog>, compute: Compute) -> BuildServiceServer<Builder> {
    BuildServiceServer::new(Builder { catalog, compute })
        .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES)
}

#[tonic::async_trait]
impl BuildService for Builder {
    async fn build(
        &self,
        request: Request<Streaming<BuildRequest>>,
    ) -> Result<Response<BuildResponse>, Status> {
        let mut messages = request.into_inner();
        let Some(Step::Options(options)) = next_step(&mut messages).await? else {
            return Err(Status::invalid_argument("a build must start with its options"));
        };
        if options.segment_rows == 0 || options.file_rows == 0 {
            return Err(Status::invalid_argument("segments and files must have rows"));
        }
        let files = self.run(options, messages).await?;
        Ok(Response::new(BuildResponse { files: files.into() }))
    }
}

impl Builder {
    async fn run(
        &self,
        options: BuildOptions,
        mut messages: Streaming<BuildRequest>,
    ) -> Result<Vec<u8>> {
        let allowance = self.compute.allow(Duration::MAX);
        let share_bytes = self.compute.memory.limit_bytes() / MEMORY_SHARES;
        let segment_rows = options.segment_rows as usize;
        let mut reservation = Reservation::new(&allowance.budget);
        let mut pending = Pending::new(segment_rows, share_bytes);
        let mut files = Files::new(self.catalog.clone(), &options, share_bytes)?;
        let mut missing_rows = options.rows;
        while missing_rows > 0 {
            let Some(Step::ArrowIpc(message)) = next_step(&mut messages).await? else {
                return Err(Error::Unavailable("the rows of a build were cut short".into()));
            };
            let size_bytes = message.len();
            let block_bytes = BLOCK_COPIES * (size_bytes + pending.size_bytes());
            reserve(&allowance, &mut reservation, block_bytes + FILE_COPIES * files.size_bytes())?;
            let batches =
                allowance.call(spread_for(size_bytes), || message::decode(message)).await?;
            missing_rows = missing_rows.saturating_sub(pending.push(batches, size_bytes) as u64);
            while let Some(block) = pending.take(files.room_rows(), missing_rows == 0) {
                let rows = block.rows;
                files.push(rows, block.encode(&allowance, segment_rows).await?, &allowance).await?;
            }
        }
        files.finish(&allowance).await?.hand_over()
    }
}

async fn next_step(messages: &mut Streaming<BuildRequest>) -> Result<Option<Step>> {
    Ok(messages.message().await?.and_then(|message| message.step))
}

fn reserve(allowance: &Allowance, reservation: &mut Reservation, bytes: usize) -> Result<()> {
    let limit_bytes = allowance.budget.pool.limit_bytes();
    reservation.resize(bytes).map_err(|_| {
        let message = format!("the load needs {bytes} of a server's {limit_bytes} bytes of memory");
        if bytes > limit_bytes { Error::TooLarge(message) } else { Error::Overloaded(message) }
    })
}

/// Where to do work on this many bytes.
fn spread_for(size_bytes: usize) -> Spread {
    /// Less than this takes about as long to encode as to hand to another thread.
    const SMALL_BYTES: usize = 4 << 10;
    if size_bytes < SMALL_BYTES { Spread::Inline } else { Spread::Parallel }
}
