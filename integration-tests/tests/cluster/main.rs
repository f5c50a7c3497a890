//! Tests of Tamis as users meet it: real processes, called over gRPC and from the command line.
//!
//! They share one binary because linking is slow.

#![cfg(test)]

mod chaos;
mod command_line;
mod grpc;
mod harness;
mod hostile;
mod operation;
mod planning;
mod random;
mod security;
mod shortcuts;
mod sql_files;
mod top_k;
