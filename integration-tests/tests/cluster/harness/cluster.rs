//! A broker and its servers over a temporary store.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tokio::time::sleep;

use super::{
    Client, PROMPTLY, Process, eventually,
    process::{tamis, tamis_with_open_files},
};

/// Long enough that a working thread is scheduled in it even on a crowded machine.
const IDLE_WINDOW: Duration = Duration::from_millis(500);
/// Heartbeats may cost a few clock ticks in a window.
const IDLE_CPU: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub servers: usize,
    pub threads: usize,
    pub memory_limit: &'static str,
    pub open_files: Option<u32>,
}

impl Shape {
    pub const fn servers(servers: usize) -> Self {
        Self { servers, threads: 2, memory_limit: "2GiB", open_files: None }
    }

    pub fn server(self, store: &Path) -> Command {
        self.command("server", store)
    }

    pub fn broker<'a>(self, store: &Path, servers: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = self.command("broker", store);
        command.args(["--servers", &Vec::from_iter(servers).join(",")]);
        command
    }

    fn command(self, role: &str, store: &Path) -> Command {
        let mut command = self.open_files.map_or_else(tamis, tamis_with_open_files);
        command.arg(role).arg("--store").arg(store);
        command.args(["--threads", &self.threads.to_string(), "--memory-limit", self.memory_limit]);
        command
    }
}

/// Dereferences to a client of its broker.
pub struct Cluster {
    client: Client,
    pub broker: Process,
    pub servers: Vec<Process>,
    // Declared last, so that the processes stop before it is deleted.
    pub store: TempDir,
}

impl Cluster {
    pub fn start(servers: usize) -> Self {
        Self::with_shape(Shape::servers(servers))
    }

    pub fn with_shape(shape: Shape) -> Self {
        Self::on_store(TempDir::new().unwrap(), shape)
    }

    pub fn on_store(store: TempDir, shape: Shape) -> Self {
        let servers: Vec<_> =
            (0..shape.servers).map(|_| Process::start(&mut shape.server(store.path()))).collect();
        let addresses = servers.iter().map(|server| server.address.as_str());
        let broker = Process::start(&mut shape.broker(store.path(), addresses));
        Self { client: Client::new(&broker.address), broker, servers, store }
    }

    /// Kills every process without warning, and leaves the store.
    pub fn kill(self) -> TempDir {
        self.store
    }

    pub fn restart(self, shape: Shape) -> Self {
        Self::on_store(self.kill(), shape)
    }

    pub fn another_broker(&self) -> (Process, Client) {
        let addresses = self.servers.iter().map(|server| server.address.as_str());
        let broker = Process::start(&mut Shape::servers(0).broker(self.store.path(), addresses));
        let client = Client::new(&broker.address);
        (broker, client)
    }

    /// The CPU time that all processes have used. Fails if one has died.
    pub fn cpu_time(&self) -> Duration {
        self.servers.iter().chain([&self.broker]).map(Process::cpu_time).sum()
    }

    /// Returns once the processes have used this much more CPU time.
    pub async fn wait_for_work(&self, work: Duration) {
        let target = self.cpu_time() + work;
        eventually("the processes are busy", async || self.cpu_time() >= target).await;
    }

    /// Fails unless the processes soon stop using CPU, and report no query and no memory held.
    pub async fn wait_until_idle(&self, after: &str) {
        let start = Instant::now();
        loop {
            let before = self.cpu_time();
            sleep(IDLE_WINDOW).await;
            let used = self.cpu_time() - before;
            let servers = self.lines("SHOW SERVERS").await;
            let mut queries = self.lines("SHOW QUERIES").await;
            queries.retain(|query| !query.ends_with("SHOW QUERIES"));
            let are_free = servers.iter().all(|server| server.ends_with(" true 0 0"));
            if used <= IDLE_CPU && are_free && queries.is_empty() {
                return;
            }
            let state = format!("{used:?} of CPU in {IDLE_WINDOW:?}, {servers:?}, {queries:?}");
            assert!(start.elapsed() < PROMPTLY, "busy {PROMPTLY:?} after {after}: {state}");
        }
    }
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// The files that hold segments, of all tables.
pub fn data_files(store: &Path) -> Vec<PathBuf> {
    let list = |path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let is_finished = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "seg");
    list(store.join("data")).flat_map(list).filter(is_finished).collect()
}
