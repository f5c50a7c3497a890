//! gRPC connections, set up the same way at both ends.

mod deadline;
mod listen;

use std::time::Duration;

use tonic::transport::{Channel, Endpoint};

pub use self::{
    deadline::timeout_of,
    listen::{DRAIN_TIME, Readiness, serve, serve_when},
};
use crate::{Error, Result};

/// Holds the largest message of a load, 256 MiB of Arrow, with room for its envelope.
pub const MAX_MESSAGE_BYTES: usize = 257 << 20;

/// Keeps a 10 Gbit link with a round trip of 3 ms full, and bounds what a stalled stream buffers.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// So far above a stream's window that stalled streams do not stall the others on a connection.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
/// Few frames for a large message, yet a small one waits only briefly behind each.
const FRAME_BYTES: u32 = 256 << 10;
/// Pings free what a vanished peer held. Heartbeats, which are much quicker, drive failover.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(40);
/// Allows for two lost SYN packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to `HOST:PORT` that is made on first use, and again after it fails.
pub fn channel(address: &str) -> Result<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok();
    let is_host_and_port = |endpoint: &Endpoint| {
        endpoint.uri().port().is_some() && !address.contains(['/', '@', '?', '#'])
    };
    let endpoint = endpoint.filter(is_host_and_port).ok_or_else(|| {
        Error::Invalid(format!("`{address}` is not an address: expected HOST:PORT"))
    })?;
    Ok(endpoint
        .tcp_nodelay(true)
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .connect_lazy())
}
