//! Has a job's files built by the next server in turn, or by another if that one fails.

use std::{
    error::Error as _,
    iter,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tamis_common::{
    Error, Result,
    catalog::{Catalog, Staged},
    rpc,
};
use tamis_proto::internal::{
    BuildOptions, BuildRequest, build_request::Step, build_service_client::BuildServiceClient,
};

use crate::cluster::Cluster;

/// The pause doubles after each failure, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pauses add up to about 5 s, time enough for a lone server to restart.
const ATTEMPTS_WHILE_UNAVAILABLE: usize = 11;
/// About a minute, since servers that are short of memory are making progress for others.
const ATTEMPTS_WHILE_OVERLOADED: usize = 65;

pub struct Builders {
    pub catalog: Arc<Catalog>,
    pub cluster: Arc<Cluster>,
    pub turn: AtomicUsize,
}

impl Builders {
    pub async fn build(&self, options: BuildOptions, messages: Vec<Bytes>) -> Result<Staged> {
        let (mut attempts, mut pause) = (0, FIRST_PAUSE);
        let mut turn = self.turn.fetch_add(1, Relaxed);
        loop {
            attempts += 1;
            match self.attempt(turn, &options, &messages).await {
                Err(Error::Unavailable(_)) if attempts < ATTEMPTS_WHILE_UNAVAILABLE => {}
                Err(Error::Overloaded(_)) if attempts < ATTEMPTS_WHILE_OVERLOADED => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
            (turn, pause) = (turn + 1, LONGEST_PAUSE.min(pause * 2));
        }
    }

    async fn attempt(
        &self,
        turn: usize,
        options: &BuildOptions,
        messages: &[Bytes],
    ) -> Result<Staged> {
        let servers = self.cluster.healthy();
        let Some(server) = servers.get(turn % servers.len().max(1)) else {
            return Err(Error::Unavailable("no server is available to build segments".into()));
        };
        let steps = iter::once(Step::Options(options.clone()))
            .chain(messages.iter().cloned().map(Step::ArrowIpc));
        let requests: Vec<_> = steps.map(|step| BuildRequest { step: Some(step) }).collect();
        let mut client = BuildServiceClient::new(server.channel())
            .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
        let lost = || Error::Unavailable(format!("server {} stopped answering", server.address));
        let reply = tokio::select! {
            reply = client.build(futures::stream::iter(requests)) => reply,
            () = server.lost() => return Err(lost()),
        };
        let reply = reply.map_err(|status| {
            // Only a failure of the connection has a source. A server can also reset the stream.
            if status.source().is_none() && status.code() != tonic::Code::Cancelled {
                return status.into();
            }
            server.suspect();
            lost()
        })?;
        let mut files = self.catalog.stage(&options.table_id)?;
        files.adopt(&reply.get_ref().files)?;
        if files.files().map(|file| file.rows).sum::<u64>() != options.rows {
            return Err(Error::Internal(format!("server {} miscounted a load", server.address)));
        }
        Ok(files)
    }
}
