//! Moves shards between servers, so that all of a key's state meets on one.

use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use futures::{StreamExt, TryFutureExt, future::try_join_all, stream::BoxStream};
use prost::Message;
use quick_cache::sync::Cache;
use tamis_aggregate::{Accumulator, ShardStore, bound::ShardedScores};
use tamis_common::{Error, Result, program::Program, rpc};
use tamis_proto::internal::{Exchange, Page, Peer, PullRequest, segments_client::SegmentsClient};
use tonic::Status;

use super::merge::Owned;

/// A message is sent once it has this many bytes.
const MESSAGE_BYTES: usize = 1 << 20;
const PEER_CONNECTIONS: usize = 1024;

/// State that waits to be merged.
#[derive(Clone)]
pub enum Shards {
    Groups(Arc<Program>, Arc<Accumulator>),
    Scores(Arc<dyn ShardedScores>),
}

impl Shards {
    pub fn last_stage(&self) -> usize {
        match self {
            Self::Groups(_, accumulator) => accumulator.main_stage(),
            Self::Scores(_) => 0,
        }
    }

    fn store(&self, stage: u32) -> &ShardStore {
        match self {
            Self::Groups(_, accumulator) => accumulator.store(stage as usize),
            Self::Scores(scores) => &scores.tally().store,
        }
    }
}

pub struct Exchanges {
    published: DashMap<Bytes, Shards>,
    peers: Cache<String, rpc::Connection>,
    dialer: rpc::Dialer,
}

/// Drops what was published under an id.
pub struct Lease<'a>(&'a Exchanges, Bytes);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.published.remove(&self.1);
    }
}

impl Exchanges {
    pub fn new(dialer: rpc::Dialer) -> Self {
        Self { published: DashMap::new(), peers: Cache::new(PEER_CONNECTIONS), dialer }
    }

    pub fn lease(&self, id: Bytes) -> Lease<'_> {
        Lease(self, id)
    }

    pub fn publish(&self, id: Bytes, shards: Shards) {
        self.published.insert(id, shards);
    }

    pub fn get(&self, id: &Bytes) -> Result<Shards> {
        let shards = self.published.get(id).map(|shards| shards.clone());
        shards
            .ok_or_else(|| Error::Unavailable("a server has dropped its part of the query".into()))
    }

    /// Empties the shards that the caller owns.
    pub fn pages(&self, request: &PullRequest) -> Result<BoxStream<'static, Result<Page, Status>>> {
        let (shards, stage) = (self.get(&request.exchange_id)?, request.stage);
        let owned = Owned { first: request.position as usize, stride: request.peers as usize };
        let pages = (0..owned.count()).flat_map(move |index| {
            let (shard, mut pieces) =
                (owned.shard(index) as u32, shards.store(stage).take(owned.shard(index)));
            std::iter::from_fn(move || {
                let (mut page, mut bytes) = (Page { shard, pieces: Vec::new() }, 0);
                while bytes < MESSAGE_BYTES
                    && let Some(piece) = pieces.next()
                {
                    match piece {
                        Ok(piece) => page.pieces.push(piece.into()),
                        Err(error) => return Some(Err(Error::from(error).into())),
                    }
                    bytes += page.pieces.last().map_or(0, Bytes::len);
                }
                (!page.pieces.is_empty()).then_some(Ok(page))
            })
        });
        Ok(futures::stream::iter(pages).boxed())
    }

    /// Adds every peer's part of the shards that this server owns, and returns the bytes received.
    /// A failure comes with the position of the peer that was being read.
    pub async fn pull(&self, shards: &Shards, command: &Exchange) -> Result<u64, (u32, Error)> {
        let others =
            command.peers.iter().zip(0..).filter(|(_, position)| *position != command.position);
        let pulls: Vec<_> = others
            .map(|(peer, position)| {
                let pull = self.pull_from(peer, shards.store(command.stage), command);
                pull.map_err(move |error| (position, error))
            })
            .collect();
        Ok(try_join_all(pulls).await?.into_iter().sum())
    }

    async fn pull_from(&self, peer: &Peer, store: &ShardStore, command: &Exchange) -> Result<u64> {
        let channel =
            self.peers.get_or_insert_with(&peer.address, || self.dialer.dial(&peer.address))?;
        let mut client =
            SegmentsClient::new(channel).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
        let request = PullRequest {
            exchange_id: peer.exchange_id.clone(),
            stage: command.stage,
            position: command.position,
            peers: command.peers.len() as u32,
        };
        let (mut pages, mut bytes) = (client.pull(request).await?.into_inner(), 0);
        while let Some(page) = pages.message().await? {
            bytes += page.encoded_len() as u64;
            for piece in page.pieces {
                store.append(page.shard as usize, &piece)?;
            }
        }
        Ok(bytes)
    }
}
