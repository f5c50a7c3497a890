//! Turns a running query's batches into one reply, or into a stream of them.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::{StreamExt, stream, stream::BoxStream};
use prost::Message;
use tamis_common::{Control, Error, Result, Spread};
use tamis_proto::v1::{Encoding, QueryResponse};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};
use tokio_stream::wrappers::ReceiverStream;

use super::{
    encode::{self, MOST_WEIGHT_PER_BYTE, Wire},
    running::{Running, panicked},
};

/// What gRPC clients accept by default.
const MAX_UNARY_BYTES: usize = 4 << 20;
/// A streamed message is about this heavy: few messages, each quick to write to the socket.
pub const MESSAGE_WEIGHT: usize = 1 << 20;
/// A message that still comes out larger than this is cut again, unless it is a single row.
pub const MAX_STREAMED_BYTES: usize = 2 << 20;
/// Encoding less than this takes less time than handing it to another thread.
const INLINE_WEIGHT: usize = 64 << 10;
/// How long rows wait for more to fill their message.
const LINGER_TIME: Duration = Duration::from_millis(10);

/// Streams what `send` sends, then its error if it has one. Dropping the stream cancels the query.
///
/// The transport stops polling a stream that is not being read, so `send` needs a task of its own
/// to meet the deadline.
pub fn detach<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    control: &Arc<Control>,
    send: impl FnOnce(mpsc::Sender<T>) -> F,
) -> BoxStream<'static, Result<T>> {
    let on_hang_up = control.cancel_on_drop();
    let (sender, receiver) = mpsc::channel(1);
    let sending = tokio::spawn(send(sender));
    let ending = stream::once(async move {
        let _on_hang_up = on_hang_up;
        sending.await.unwrap_or_else(|_| Err(panicked())).err().map(Err)
    });
    ReceiverStream::new(receiver).map(Ok).chain(ending.filter_map(std::future::ready)).boxed()
}

pub struct Replies<W> {
    running: Running,
    wire: W,
    schema: SchemaRef,
    /// Rows not yet encoded, in pieces no heavier than a message, each with its weight.
    pieces: VecDeque<(RecordBatch, usize)>,
    weight: usize,
    is_exhausted: bool,
    has_begun: bool,
}

impl Replies<Encoding> {
    pub async fn into_message(mut self) -> Result<QueryResponse> {
        while !self.is_exhausted {
            self.pull().await?;
            if self.weight > MAX_UNARY_BYTES * MOST_WEIGHT_PER_BYTE {
                return Err(self.too_large());
            }
        }
        let message = self.encode(usize::MAX, usize::MAX).await?.pop();
        let message = message.filter(|message| message.encoded_len() <= MAX_UNARY_BYTES);
        message.ok_or_else(|| self.too_large())
    }

    fn too_large(&self) -> Error {
        let error =
            Error::TooLarge("the result passes 4 MiB: call StreamQuery, or add a LIMIT".into());
        self.running.supervisor.note_failure(&error);
        error
    }
}

impl<W: Wire> Replies<W> {
    pub fn new(running: Running, wire: W) -> Self {
        let (schema, pieces) = (wire.schema(running.schema()), VecDeque::new());
        Self { running, wire, schema, pieces, weight: 0, is_exhausted: false, has_begun: false }
    }

    pub async fn into_stream(mut self) -> Result<BoxStream<'static, Result<W::Message>>> {
        let first = stream::iter(self.next_messages().await?).map(Ok);
        if self.is_finished() {
            return Ok(first.boxed());
        }
        let control = self.running.allowance().control.clone();
        Ok(first.chain(detach(&control, |sender| self.send_rest(sender))).boxed())
    }

    async fn send_rest(mut self, sender: mpsc::Sender<W::Message>) -> Result<()> {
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

    async fn next_messages(&mut self) -> Result<Vec<W::Message>> {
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
        for (piece, weight) in encode::cut(batch, self.wire, MESSAGE_WEIGHT) {
            self.weight += weight;
            self.pieces.push_back((piece, weight));
        }
        Ok(())
    }

    /// Encodes the first pieces, up to `most_weight`.
    async fn encode(&mut self, most_weight: usize, most_bytes: usize) -> Result<Vec<W::Message>> {
        let (mut batches, mut taken) = (Vec::new(), 0);
        while let Some((batch, weight)) =
            self.pieces.pop_front_if(|(_, weight)| taken == 0 || taken + *weight <= most_weight)
        {
            batches.push(batch);
            taken += weight;
        }
        self.weight -= taken;

        let (schema, wire) = (self.schema.clone(), self.wire);
        let mut messages = if batches.is_empty() && self.has_begun {
            Vec::new()
        } else {
            let spread = if taken < INLINE_WEIGHT { Spread::Inline } else { Spread::Serial };
            let work = move || encode::messages(&schema, batches, wire, most_bytes);
            self.running.supervisor.run(self.running.allowance().call(spread, work)).await?
        };
        if !self.has_begun {
            self.has_begun = true;
            wire.begin(&mut self.running, &mut messages);
        }
        if self.is_finished() {
            wire.end(&self.running, &mut messages);
        }
        Ok(messages)
    }
}
