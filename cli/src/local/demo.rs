//! The table and queries of `tamis local --demo`.

mod events;

use std::time::Instant;

use anyhow::Result;
use tamis_proto::v1::LoadOptions;

use super::tour::Example;
use crate::{
    client::Client,
    load,
    read::{Part, Parts},
    terminal::progress_bar,
};

pub const TABLE: &str = "events";
/// Segments are small so that there are enough to make pruning matter, yet they load in seconds.
const SEGMENT_ROWS: u32 = 512;
const ROWS: u64 = 20_480 * SEGMENT_ROWS as u64;
/// About one message of a load.
const PART_ROWS: u64 = 32_768;

pub async fn load(client: &Client) -> Result<()> {
    let progress = progress_bar(format!("generating {TABLE}"), ROWS)?;
    let advanced = progress.clone();
    let part = move |index: u64| -> Part {
        let progress = advanced.clone();
        Box::new(move |emit| {
            progress.inc(PART_ROWS);
            emit(events::generate(index * PART_ROWS..(index + 1) * PART_ROWS)?)
        })
    };
    let parts: Parts = Box::new(|emit| (0..ROWS / PART_ROWS).map(part).try_for_each(emit));
    let options = LoadOptions {
        table: TABLE.to_owned(),
        segment_rows: SEGMENT_ROWS,
        ..LoadOptions::default()
    };
    load::parts(client, options, parts, &progress, Instant::now()).await
}

pub fn examples() -> [Example; 4] {
    let example = |title: &str, sql| Example { title: title.to_owned(), sql };
    [
        example(
            "One trace among millions: bloom filters find its segment",
            format!(
                "SELECT ts, service, status, latency_ms FROM {TABLE} WHERE trace_id = {} ORDER BY ts",
                events::trace_id(ROWS / 3)
            ),
        ),
        example(
            "Ten minutes of a month: min/max skips the rest",
            format!(
                "SELECT service, COUNT(*) AS calls, MAX(latency_ms) AS slowest_ms FROM {TABLE}\n\
                 WHERE ts >= '2025-01-15 12:00:00' AND ts < '2025-01-15 12:10:00'\n\
                 GROUP BY service ORDER BY calls DESC LIMIT 5"
            ),
        ),
        example(
            "The latest errors: the limit skips segments that are too old to matter",
            format!(
                "SELECT ts, trace_id, service FROM {TABLE} WHERE status = 500 ORDER BY ts DESC LIMIT 5"
            ),
        ),
        example(
            "The exact top five of millions of users, over every row",
            format!(
                "SELECT user_id, COUNT(*) AS calls FROM {TABLE} GROUP BY user_id ORDER BY calls DESC LIMIT 5"
            ),
        ),
    ]
}
