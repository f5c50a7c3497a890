//! Incoming connections. One that does not get as far as saying which protocol it speaks is closed.

use std::{
    future::ready,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    time::{Instant, Sleep, sleep, sleep_until, timeout_at},
};
use tokio_rustls::TlsAcceptor;
use tonic::transport::server::{Connected, TcpConnectInfo, TcpIncoming};

use super::PING_INTERVAL;

/// Accepting fails while descriptors are short, and retrying at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// For the TLS handshake and the greeting together.
const GREETING_TIME: Duration = Duration::from_secs(10);
/// HTTP/2's preface. Hyper waits for this much with no timeout of its own.
const GREETING_BYTES: usize = 24;

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(super) struct Accepted {
    io: Box<dyn Io>,
    addresses: TcpConnectInfo,
    missing_greeting_bytes: usize,
    greeting_timer: Pin<Box<Sleep>>,
}

pub(super) fn connections(
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
) -> impl Stream<Item = io::Result<Accepted>> {
    // HTTP/1.1 has no pings to find a vanished peer with.
    let incoming = TcpIncoming::from(socket).with_keepalive(Some(PING_INTERVAL));
    let streams = incoming.with_nodelay(Some(true)).filter_map(async |accepted| {
        if accepted.is_err() {
            sleep(ACCEPT_PAUSE).await;
        }
        accepted.ok()
    });
    let opening = streams.map(move |stream| tokio::spawn(open(stream, tls.clone())));
    opening.buffer_unordered(usize::MAX).filter_map(|opened| ready(opened.ok().flatten().map(Ok)))
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>) -> Option<Accepted> {
    let (addresses, deadline) = (stream.connect_info(), Instant::now() + GREETING_TIME);
    let io: Box<dyn Io> = match tls {
        None => Box::new(stream),
        Some(tls) => Box::new(timeout_at(deadline, tls.accept(stream)).await.ok()?.ok()?),
    };
    let greeting_timer = Box::pin(sleep_until(deadline));
    Some(Accepted { io, addresses, missing_greeting_bytes: GREETING_BYTES, greeting_timer })
}

impl Connected for Accepted {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.addresses.clone()
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.io).poll_read(context, buffer);
        let read = buffer.filled().len() - before;
        self.missing_greeting_bytes = self.missing_greeting_bytes.saturating_sub(read);
        if outcome.is_pending() && self.missing_greeting_bytes > 0 {
            let expired = self.greeting_timer.poll_unpin(context);
            return expired.map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        outcome
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
