//! Turns a running query's batches into one reply, or into a stream of them.

use std::{collections::VecDeque, time::Duration};

use arrow::array::RecordBatch;
use futures::{StreamExt, stream, stream::BoxStream};
use prost::Message;
use tamis_common::{Error, Result, Spread};
use tamis_proto::v1::{Column, Encoding, QueryResponse};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};
use tokio_stream::wrappers::ReceiverStream;

use super::{
    encode::{self, MOST_WEIGHT_PER_BYTE},
    running::{Running, panicked},
};
use crate::sql::type_name;

/// What gRPC clients accept by default.
const MAX_UNARY_BYTES: usize = 4 << 20;
/// A streamed message is about this heavy: few messages, each quick to write to the socket.
const MESSAGE_WEIGHT: usize = 1 << 20;
/// A message that still comes out larger than this is cut again, unless it is a single row.
const MAX_STREAMED_BYTES: usize = 2 << 20;
/// Encoding less than this takes less time than handing it to another thread.
const INLINE_WEIGHT: usize = 64 << 10;
/// How long rows wait for more to fill their message.
const LINGER_TIME: Duration = Duration::from_millis(10);

pub struct Replies {
    running: Running,
    encoding: Encoding,
    /// Rows not yet encoded, in pieces no heavier than a message, each with its weight.
    pieces: VecDeque<(RecordBatch, usize)>,
    weight: usize,
    is_exhausted: bool,
    has_begun: bool,
}

impl Replies {
    pub fn new(running: Running, encoding: Encoding) -> Self {
        let pieces = VecDeque::new();
        Self { running, encoding, pieces, weight: 0, is_exhausted: false, has_begun: false }
    }

    pub async fn into_message(mut self) -> Result<QueryResponse> {
        let too_large =
            || Error::TooLarge("the result passes 4 MiB: call StreamQuery, or add a LIMIT".into());
        while !self.is_exhausted {
            self.pull().await?;
            if self.weight > MAX_UNARY_BYTES * MOST_WEIGHT_PER_BYTE {
                return Err(too_large());
            }
        }
        let message = self.encode(usize::MAX, usize::MAX).await?.pop();
        message.filter(|message| message.encoded_len() <= MAX_UNARY_BYTES).ok_or_else(too_large)
    }

    pub async fn into_stream(mut self) -> Result<BoxStream<'static, Result<QueryResponse>>> {
        let first = stream::iter(self.next_messages().await?).map(Ok);
        if self.is_finished() {
            return Ok(first.boxed());
        }
        // The transport stops polling a stream that is not being read, so the rest needs a task
        // of its own to meet the deadline.
        let on_hang_up = self.running.allowance().control.cancel_on_drop();
        let (sender, receiver) = mpsc::channel(1);
        let sending = tokio::spawn(self.send_rest(sender));
        let ending = stream::once(async move {
            let _on_hang_up = on_hang_up;
            sending.await.unwrap_or_else(|_| Err(panicked())).err().map(Err)
        });
        let rest = ReceiverStream::new(receiver).map(Ok);
        Ok(first.chain(rest).chain(ending.filter_map(std::future::ready)).boxed())
    }

    async fn send_rest(mut self, sender: mpsc::Sender<QueryResponse>) -> Result<()> {
        while !self.is_finished() {
            for message in self.next_messages().await? {
                let sending = async { sender.send(message).await.map_err(|_| Error::Cancelled) };
                self.running.supervisor.run(sending).await?;
            }
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.is_exhausted && self.pieces.is_empty()
    }

    async fn next_messages(&mut self) -> Result<Vec<QueryResponse>> {
        while self.pieces.is_empty() && !self.is_exhausted {
            self.pull().await?;
        }
        let until = Instant::now() + LINGER_TIME;
        while self.weight < MESSAGE_WEIGHT
            && !self.is_exhausted
            && let Ok(pulled) = timeout_at(until, self.pull()).await
        {
            pulled?;
        }
        self.encode(MESSAGE_WEIGHT, MAX_STREAMED_BYTES).await
    }

    async fn pull(&mut self) -> Result<()> {
        let Some(batch) = self.running.next().await? else {
            self.is_exhausted = true;
            return Ok(());
        };
        for (piece, weight) in encode::cut(batch, self.encoding, MESSAGE_WEIGHT) {
            self.weight += weight;
            self.pieces.push_back((piece, weight));
        }
        Ok(())
    }

    /// Encodes the first pieces, up to `most_weight`, as at least one message.
    async fn encode(
        &mut self,
        most_weight: usize,
        most_bytes: usize,
    ) -> Result<Vec<QueryResponse>> {
        let (mut batches, mut taken) = (Vec::new(), 0);
        while let Some((batch, weight)) =
            self.pieces.pop_front_if(|(_, weight)| taken == 0 || taken + *weight <= most_weight)
        {
            batches.push(batch);
            taken += weight;
        }
        self.weight -= taken;

        let (schema, encoding) = (self.running.schema().clone(), self.encoding);
        let mut messages = if batches.is_empty() && self.has_begun {
            vec![QueryResponse::default()]
        } else {
            let spread = if taken < INLINE_WEIGHT { Spread::Inline } else { Spread::Serial };
            let work = move || encode::messages(&schema, batches, encoding, most_bytes);
            self.running.supervisor.run(self.running.allowance().call(spread, work)).await?
        };
        if let Some(first) = messages.first_mut().filter(|_| !self.has_begun) {
            self.has_begun = true;
            first.versions = self.running.take_versions();
            first.columns = (self.running.schema().fields().iter())
                .map(|it| Column { name: it.name().clone(), r#type: type_name(it.data_type()) })
                .collect();
        }
        if let Some(last) = messages.last_mut().filter(|_| self.is_finished()) {
            last.stats = Some(self.running.stats());
        }
        Ok(messages)
    }
}
