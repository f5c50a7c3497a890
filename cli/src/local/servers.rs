//! Server child processes that cannot outlive this one.
//!
//! Each exits when its stdin closes, and the kernel closes that pipe however this process ends.

use std::{env, process::Stdio, time::Duration};

use anyhow::{Context, Error, Result, anyhow};
use futures::future::{join_all, select_all, try_join_all};
use tamis_common::rpc::Secret;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStdin, Command},
    time::timeout,
};

use crate::{args::LocalArgs, security::CLUSTER_SECRET_VARIABLE, serve::LISTENING_ON};

/// Lets a server send its last spans.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// At least one server.
pub struct Servers(Vec<Server>);

struct Server {
    address: String,
    process: Child,
    /// Held apart from `process`, which closes its stdin when waited for.
    lifeline: Option<ChildStdin>,
}

impl Servers {
    pub async fn start(args: &LocalArgs, secret: &Secret) -> Result<Self> {
        let start = |number| Server::start(number, args, secret);
        try_join_all((0..args.servers.get()).map(start)).await.map(Self)
    }

    pub fn addresses(&self) -> Vec<String> {
        self.0.iter().map(|server| server.address.clone()).collect()
    }

    /// Waits until any server ends, and says how it did.
    pub async fn first_exit(&mut self) -> Error {
        select_all(self.0.iter_mut().map(|server| Box::pin(server.exit()))).await.0
    }

    pub async fn stop(self) {
        join_all(self.0.into_iter().map(Server::stop)).await;
    }
}

impl Server {
    async fn start(number: usize, args: &LocalArgs, secret: &Secret) -> Result<Self> {
        let (resources, cache) = (args.limits.shared_by(args.servers.get()), args.cache.config());
        // With the same id and folder, a server finds its files cached after a restart.
        let id = format!("local-{number}");
        let mut process = Command::new(env::current_exe()?)
            .args(["server", "--exit-with-stdin", "--listen=127.0.0.1:0"])
            .arg(format!("--store={}", args.store))
            .arg(format!("--id={id}"))
            .arg("--cache-dir")
            .arg(cache.directory.join(id))
            .arg(format!("--cache-size={}", cache.limit_bytes))
            .args(args.telemetry.server_flags())
            .arg(format!("--threads={}", resources.threads))
            .arg(format!("--memory-limit={}", resources.memory_limit_bytes))
            // The TAMIS_ variables were meant for this process.
            .env_clear()
            .envs(
                env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"TAMIS_")),
            )
            .env(CLUSTER_SECRET_VARIABLE, secret.reveal())
            // Ctrl-C must reach only the broker, which needs its servers while it drains.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start a server")?;
        let stdout = process.stdout.as_mut().context("a server has no stdout")?;
        let line = BufReader::new(stdout).lines().next_line().await?.unwrap_or_default();
        let address = line.strip_prefix(LISTENING_ON).context("a server failed to start")?;
        Ok(Self { address: address.to_owned(), lifeline: process.stdin.take(), process })
    }

    async fn stop(mut self) {
        drop(self.lifeline);
        if timeout(EXIT_TIME, self.process.wait()).await.is_err() {
            // Servers hold nothing that is not in the store. This fails only for one that is gone.
            self.process.kill().await.ok();
        }
    }

    async fn exit(&mut self) -> Error {
        match self.process.wait().await {
            Ok(status) => anyhow!("the server at {} ended with {status}", self.address),
            Err(error) => error.into(),
        }
    }
}
