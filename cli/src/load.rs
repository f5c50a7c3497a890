//! `tamis load`.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use indicatif::HumanBytes;
use tamis_proto::v1::LoadOptions;
use tokio::task;

use crate::{
    args::{CsvOptions, LoadArgs},
    client::Client,
    read::{Files, Part},
    terminal::{count, say},
};

pub async fn run(args: LoadArgs) -> Result<()> {
    let options = LoadOptions {
        table: args.table,
        segment_rows: args.segment_rows.unwrap_or_default(),
        file_rows: args.file_rows.unwrap_or_default(),
        request_id: args.request_id.unwrap_or_default(),
    };
    files(
        &Client::new(&args.connection.broker, &args.connection.credentials.dialer()?)?,
        options,
        args.files,
        args.csv,
    )
    .await
}

/// Loads files in one commit, and says what came of it.
pub async fn files(
    client: &Client,
    options: LoadOptions,
    paths: Vec<PathBuf>,
    csv: CsvOptions,
) -> Result<()> {
    let started = Instant::now();
    let files = task::spawn_blocking(move || Files::open(&paths, &csv)).await??;
    let existing = if files.has_csv() { client.table_schema(&options.table).await? } else { None };
    let table = options.table.clone();
    let file_parts = task::spawn_blocking(move || files.into_parts(&table, existing)).await??;
    parts(client, options, file_parts, started).await
}

/// Loads parts in one commit, and says what came of it.
pub async fn parts(
    client: &Client,
    options: LoadOptions,
    parts: Vec<Part>,
    started: Instant,
) -> Result<()> {
    let table = options.table.clone();
    let loaded = client.load(options, parts).await?;
    let version = loaded.version;
    if loaded.already_loaded {
        say(format_args!("loaded nothing: {table} has this request id since version {version}"));
    } else {
        say(format_args!(
            "loaded {} into {table} in {:.1} s: {}, {}, version {version}",
            count(loaded.rows, "row"),
            started.elapsed().as_secs_f64(),
            count(loaded.segments, "segment"),
            HumanBytes(loaded.bytes),
        ));
    }
    Ok(())
}
