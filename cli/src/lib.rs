//! The `tamis` command: flags, file readers, printing and the local launcher.

mod args;
mod client;
mod load;
mod local;
mod query;
mod read;
mod resources;
mod security;
mod serve;
mod table;
mod telemetry;
mod terminal;

use std::{ffi::c_long, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use tokio::runtime::Builder;

use crate::args::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Local(args) => block_on(serving(resources::cores()), local::run(args)),
        Command::Broker(args) => block_on(serving(args.limits.threads()), serve::broker(args)),
        Command::Server(args) => block_on(serving(args.limits.threads()), serve::server(args)),
        Command::Load(args) => {
            keep_freed_memory();
            block_on(Builder::new_current_thread(), load::run(args))
        }
        // The worker keeps the connection alive while a slow reader of stdout blocks this thread.
        Command::Query(args) => block_on(with_workers(1), query::run(args)),
        Command::Table(command) => block_on(Builder::new_current_thread(), table::run(command)),
        Command::Completions { shell } => terminal::print_completions(shell),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}

/// A load reuses its buffers throughout, and the kernel would clear each again if it got them back.
fn keep_freed_memory() {
    const KEPT_MILLIS: c_long = 20_000;
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, KEPT_MILLIS);
}

/// The runtime only does I/O, and waking another thread is a large part of a short query's time,
/// so it gets as few threads as can keep `query_threads` busy.
fn serving(query_threads: usize) -> Builder {
    if query_threads <= 2 { Builder::new_current_thread() } else { with_workers(query_threads / 2) }
}

fn with_workers(workers: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(workers);
    builder
}

fn block_on(mut builder: Builder, command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Dropping the runtime would wait for threads that are blocked on a file or on stdin.
    runtime.shutdown_background();
    outcome
}
