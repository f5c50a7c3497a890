//! What the tests share: real processes, a client for them, and DataFusion as the oracle.

mod answer;
mod client;
mod cluster;
mod deadline;
mod oracle;
mod process;
mod relay;
mod settings;
mod wait;

pub use answer::Answer;
pub use client::{Client, Layout, assert_refused, request};
pub use cluster::{Cluster, Shape, data_files};
pub use deadline::{Method, call_with_deadline};
pub use oracle::{Expected, Oracle, Ranked, evaluate, only_batch, session};
pub use process::{Process, is_running, send_signal, tamis, tamis_in_foreground};
pub use relay::Relayed;
pub use settings::{
    FORCED_COLLISIONS, LARGE, LARGE_UNBOUNDED, PLAIN, UNBOUNDED, UNPRUNED, seeds, setting, sized,
};
pub use wait::{PATIENCE, PROMPTLY, eventually};
