//! One attempt's conversation with one server. Streams outlive queries, which spares a lookup the
//! cost of opening one.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use tamis_common::{Control, Error, Result, ipc, rpc, telemetry::Span};
use tamis_proto::{
    internal::{
        Command, Reply, Start, command::Step, reply::Outcome, segments_client::SegmentsClient,
    },
    v1::QueryStats,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

use super::attempt::Sink;
use crate::cluster::Member;

const IDLE_STREAMS: usize = 64;
/// A stream keeps buffers as large as its largest message, so one that carried more is not reused.
const REUSABLE_BYTES: u64 = 256 << 10;

struct Stream {
    commands: mpsc::Sender<Command>,
    replies: Streaming<Reply>,
}

/// A server's streams that are between fragments.
#[derive(Default)]
pub struct IdleStreams(Mutex<Vec<Stream>>);

impl IdleStreams {
    pub fn close(&self) {
        self.0.lock().clear();
    }
}

pub struct Link {
    pub member: Arc<Member>,
    start: Start,
    /// Absent while a round is under way, so that a round cut short closes its stream.
    stream: Option<Stream>,
    /// Whether the server holds state for this fragment.
    is_open: bool,
    pub stats: QueryStats,
    pub bytes_exchanged: u64,
    /// The connection failed, as opposed to the server reporting a failure.
    pub is_broken: bool,
    /// From the first command to the last reply.
    pub span: Span,
}

impl Link {
    pub fn new(member: Arc<Member>, mut start: Start, fragment: &Span) -> Self {
        let span = fragment.call("call server");
        span.set_text("server.address", &member.address);
        start.traceparent = span.traceparent();
        let stats = QueryStats::default();
        Self {
            member,
            start,
            stream: None,
            is_open: false,
            stats,
            bytes_exchanged: 0,
            is_broken: false,
            span,
        }
    }

    pub fn exchange_id(&self) -> Bytes {
        self.start.exchange_id.clone()
    }

    pub async fn round(
        &mut self,
        step: Step,
        control: &Control,
        sink: &Sink<'_>,
    ) -> Result<Outcome> {
        self.span.resume();
        let outcome = self.converse(step, control, sink).await;
        self.span.pause();
        outcome.inspect_err(|error| self.span.fail(error))
    }

    async fn converse(
        &mut self,
        step: Step,
        control: &Control,
        sink: &Sink<'_>,
    ) -> Result<Outcome> {
        let reads_rows = !matches!(step, Step::Hold(_) | Step::ShareSketch(_) | Step::Exchange(_));
        let timeout_micros = control.remaining().as_micros() as u64 + 1;
        let start = (!self.is_open).then(|| Start { timeout_micros, ..self.start.clone() });
        let command = Command { start, step: Some(step) };
        self.bytes_exchanged += command.encoded_len() as u64;
        let (mut stream, mut reply) =
            self.send(command).await.map_err(|status| self.failure(status))?;
        loop {
            self.bytes_exchanged += reply.encoded_len() as u64;
            if !reply.rows.is_empty() {
                for batch in ipc::decode(reply.rows)? {
                    sink.accept(batch).await?;
                }
            }
            if let (Some(outcome), Some(stats)) = (reply.outcome, reply.stats) {
                (self.stream, self.is_open) = (Some(stream), reply.is_open);
                self.record(stats, reads_rows);
                return Ok(outcome);
            }
            reply = stream.next().await.map_err(|status| self.failure(status))?;
        }
    }

    /// Returns the stream that took the command, and its first reply.
    async fn send(&mut self, command: Command) -> Result<(Stream, Reply), Status> {
        let known = self.stream.take().or_else(|| self.member.idle_streams.0.lock().pop());
        if let Some(mut stream) = known {
            // Should this fail, so will the read.
            let _ = stream.commands.try_send(command.clone());
            match stream.next().await {
                // A stream may have died while it was idle, and then so have the others.
                Err(status) if is_transport(&status) && !self.is_open => {
                    self.member.idle_streams.0.lock().clear()
                }
                reply => return Ok((stream, reply?)),
            }
        }
        let (commands, receiver) = mpsc::channel(1);
        let _ = commands.try_send(command);
        let mut client = SegmentsClient::new(self.member.channel())
            .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
        let mut stream = Stream {
            commands,
            replies: client.run(ReceiverStream::new(receiver)).await?.into_inner(),
        };
        let reply = stream.next().await?;
        Ok((stream, reply))
    }

    fn failure(&mut self, status: Status) -> Error {
        if !is_transport(&status) {
            return status.into();
        }
        self.is_broken = true;
        Error::Unavailable(format!("server {} failed: {}", self.member.address, status.message()))
    }

    fn record(&mut self, stats: QueryStats, reads_rows: bool) {
        let peak_memory_bytes = stats.peak_memory_bytes.max(self.stats.peak_memory_bytes);
        let QueryStats { merge_micros, bytes_exchanged, bytes_spilled, .. } = stats;
        let of_rows = if reads_rows { stats } else { self.stats };
        self.stats = QueryStats {
            peak_memory_bytes,
            merge_micros,
            bytes_exchanged,
            bytes_spilled,
            ..of_rows
        };
    }
}

/// Servers never answer with these codes themselves.
fn is_transport(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
        || matches!(status.code(), Code::Aborted | Code::Unknown)
}

impl Stream {
    async fn next(&mut self) -> Result<Reply, Status> {
        self.replies.message().await?.ok_or_else(|| Status::aborted("it closed the stream"))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(stream) =
            self.stream.take().filter(|_| !self.is_open && self.bytes_exchanged <= REUSABLE_BYTES)
        {
            let mut idle = self.member.idle_streams.0.lock();
            if idle.len() < IDLE_STREAMS {
                idle.push(stream);
            }
        }
    }
}
