//! Shows example queries with their results, and how to send one's own.

use anyhow::Result;

use super::invitation::Invitation;
use crate::{
    client::{Client, quote_name},
    query::{stats, table},
    terminal::{report, say},
};

pub struct Example {
    pub title: String,
    pub sql: String,
}

/// Queries that make sense for any table.
pub fn first_look(table: &str) -> [Example; 2] {
    let quoted = quote_name(table);
    [
        Example {
            title: format!("The size of {table}"),
            sql: format!("SELECT COUNT(*) AS row_count FROM {quoted}"),
        },
        Example {
            title: format!("A few rows of {table}"),
            sql: format!("SELECT * FROM {quoted} LIMIT 5"),
        },
    ]
}

pub async fn show(client: &Client, examples: &[Example], invitation: &Invitation) {
    for example in examples {
        say(format_args!("\n-- {}\n{}", example.title, example.sql));
        // An example that fails, say under a small memory limit, is no reason to stop serving.
        if let Err(error) = run(client, &example.sql).await {
            report(&error);
        }
    }
    let own = examples.last().map_or("SHOW TABLES", |example| &example.sql);
    say(invitation.text(&client.address, own));
}

/// The first run also opens files and plans, so it says little about the runs that follow.
async fn run(client: &Client, sql: &str) -> Result<()> {
    let (_, first) = client.collect(sql).await?;
    let (batches, second) = client.collect(sql).await?;
    say(table::render(&batches)?);
    say(format_args!(
        "{} (first run {}); {}",
        stats::millis(second.total_micros),
        stats::millis(first.total_micros),
        stats::pruning(&second),
    ));
    Ok(())
}
