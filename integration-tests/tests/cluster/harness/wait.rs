//! Tests wait for what they expect to see, never for a time in which it ought to happen.

use std::time::{Duration, Instant};

use tokio::time::sleep;

/// How long any one step may take. It catches a hang, and says nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(180);
/// Far longer than a crowded machine needs to stop a query, far shorter than the heavy ones run.
pub const PROMPTLY: Duration = Duration::from_secs(20);

const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub async fn eventually(event: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !has_happened().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {event}");
        sleep(POLL_INTERVAL).await;
    }
}
