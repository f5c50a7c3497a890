//! Compiles the `.proto` files with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const PUBLIC: [&str; 2] = ["tamis/v1/query.proto", "tamis/v1/table.proto"];
const INTERNAL: [&str; 3] =
    ["tamis/internal/build.proto", "tamis/internal/fragment.proto", "tamis/internal/server.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=tamis");
    let reflected = protox::compile(PUBLIC, ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("public.bin"), reflected.encode_to_vec())?;
    let all = protox::compile(PUBLIC.iter().chain(&INTERNAL), ["."])?;
    tonic_prost_build::configure().bytes(".").compile_fds(all)?;
    Ok(())
}
