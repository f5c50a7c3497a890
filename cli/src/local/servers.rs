//! Server child processes that cannot outlive this one.
//!
//! Each exits when its stdin closes, and the kernel closes that pipe however this process ends.

use std::{env, process::Stdio};

use anyhow::{Context, Error, Result, anyhow};
use futures::future::{select_all, try_join_all};
use tamis_common::{Resources, rpc::Secret};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStdin, Command},
};

use crate::{security::CLUSTER_SECRET_VARIABLE, serve::LISTENING_ON};

/// At least one server.
pub struct Servers(Vec<Server>);

struct Server {
    address: String,
    process: Child,
    /// Held apart from `process`, which closes its stdin when waited for.
    _lifeline: Option<ChildStdin>,
}

impl Servers {
    pub async fn start(
        count: usize,
        store: &str,
        resources: &Resources,
        secret: &Secret,
    ) -> Result<Self> {
        try_join_all((0..count).map(|_| Server::start(store, resources, secret))).await.map(Self)
    }

    pub fn addresses(&self) -> Vec<String> {
        self.0.iter().map(|server| server.address.clone()).collect()
    }

    /// Waits until any server ends, and says how it did.
    pub async fn first_exit(&mut self) -> Error {
        select_all(self.0.iter_mut().map(|server| Box::pin(server.exit()))).await.0
    }

    pub async fn stop(self) {
        for mut server in self.0 {
            // Servers hold nothing that is not in the store. This fails only for one that is gone.
            server.process.kill().await.ok();
        }
    }
}

impl Server {
    async fn start(store: &str, resources: &Resources, secret: &Secret) -> Result<Self> {
        let mut process = Command::new(env::current_exe()?)
            .args(["server", "--exit-with-stdin", "--listen=127.0.0.1:0"])
            .arg(format!("--store={store}"))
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
        Ok(Self { address: address.to_owned(), _lifeline: process.stdin.take(), process })
    }

    async fn exit(&mut self) -> Error {
        match self.process.wait().await {
            Ok(status) => anyhow!("the server at {} ended with {status}", self.address),
            Err(error) => error.into(),
        }
    }
}
