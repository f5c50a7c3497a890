//! Servers behind addresses that outlive them, on connections that a test can cut.
//!
//! A server restarted on its old port could find that another test had taken it.

use std::{
    io,
    ops::Deref,
    sync::{Arc, Mutex},
};

use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
    select,
    task::JoinHandle,
};

use super::{Client, Process, Shape};

pub struct Relay {
    pub address: String,
    state: Arc<Mutex<State>>,
    accepting: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    target: Option<String>,
    reply_bytes: usize,
    cut_at_reply_bytes: Option<usize>,
}

impl Relay {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(forward(caller, shared.clone()));
            }
        });
        Self { address, state, accepting }
    }

    /// How much has come back from the server, on all connections.
    pub fn reply_bytes(&self) -> usize {
        self.state.lock().unwrap().reply_bytes
    }

    /// Once this much more has come back, drops the connection that it came on.
    pub fn cut_after(&self, reply_bytes: usize) {
        let mut state = self.state.lock().unwrap();
        state.cut_at_reply_bytes = Some(state.reply_bytes + reply_bytes);
    }

    /// Calls off the cut, and says whether it had already been made.
    pub fn was_cut(&self) -> bool {
        self.state.lock().unwrap().cut_at_reply_bytes.take().is_none()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn forward(mut caller: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let Some(target) = state.lock().unwrap().target.clone() else { return Ok(()) };
    let mut server = TcpStream::connect(target).await?;
    caller.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_caller, mut to_caller) = caller.split();
    let (mut from_server, mut to_server) = server.split();
    let replies = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let read = from_server.read(&mut buffer).await?;
            let passed = state.lock().unwrap().pass(read);
            to_caller.write_all(&buffer[..passed]).await?;
            if read == 0 || passed < read {
                return Ok(());
            }
        }
    };
    select! {
        outcome = copy(&mut from_caller, &mut to_server) => outcome.map(drop),
        outcome = replies => outcome,
    }
}

impl State {
    /// How many of these bytes get through.
    fn pass(&mut self, bytes: usize) -> usize {
        let end = self.reply_bytes + bytes;
        let end = self.cut_at_reply_bytes.take_if(|cut| *cut < end).unwrap_or(end);
        end - std::mem::replace(&mut self.reply_bytes, end)
    }
}

/// A cluster whose servers can come and go. Dereferences to a client of its broker.
///
/// The relays need a multi-threaded runtime, because starting a process blocks the test's thread.
pub struct Relayed {
    client: Client,
    pub broker: Process,
    pub servers: Vec<Option<Process>>,
    pub relays: Vec<Relay>,
    pub store: TempDir,
}

impl Relayed {
    /// The broker is told of `places` addresses, and the first `running` of them have a server.
    pub async fn start(running: usize, places: usize) -> Self {
        let store = TempDir::new().unwrap();
        let relays = futures::future::join_all((0..places).map(|_| Relay::new())).await;
        let start = |(place, relay)| (place < running).then(|| start_server(&store, relay));
        let servers = relays.iter().enumerate().map(start).collect();
        let broker = start_broker(&store, &relays);
        let cluster = Self { client: Client::new(&broker.address), broker, servers, relays, store };
        for place in 0..running {
            cluster.wait_for_server(place).await;
        }
        cluster
    }

    pub fn start_server(&mut self, place: usize) {
        self.servers[place] = Some(start_server(&self.store, &self.relays[place]));
    }

    /// Makes a server's address refuse new connections. Dropping it kills it.
    pub fn remove_server(&mut self, place: usize) -> Process {
        self.relays[place].state.lock().unwrap().target = None;
        self.servers[place].take().unwrap()
    }

    pub async fn wait_for_server(&self, place: usize) {
        self.wait_until_healthy(&self.relays[place].address).await;
    }

    pub fn replace_broker(&mut self) {
        self.broker = start_broker(&self.store, &self.relays);
        self.client = Client::new(&self.broker.address);
    }
}

fn start_server(store: &TempDir, relay: &Relay) -> Process {
    let server = Process::start(&mut Shape::servers(1).server(store.path()));
    relay.state.lock().unwrap().target = Some(server.address.clone());
    server
}

fn start_broker(store: &TempDir, relays: &[Relay]) -> Process {
    let addresses = relays.iter().map(|relay| relay.address.as_str());
    Process::start(&mut Shape::servers(0).broker(store.path(), addresses))
}

impl Deref for Relayed {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
