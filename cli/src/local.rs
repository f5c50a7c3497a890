//! `tamis local`: a broker in this process, and servers as its children.

mod demo;
mod servers;
mod table_name;
mod tour;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tamis_broker::Access;
use tamis_common::rpc::{Dialer, Secret};
use tamis_proto::v1::LoadOptions;
use tokio::select;

use self::servers::Servers;
use crate::{
    args::{CsvOptions, LocalArgs},
    client::Client,
    load, resources, serve,
    terminal::say,
};

pub async fn run(args: LocalArgs) -> Result<()> {
    let tables = table_name::group(&args.files)?;
    ensure!(
        !(args.demo && tables.iter().any(|(table, _)| table == demo::TABLE)),
        "--demo and a file both make a table named {}; rename the file",
        demo::TABLE
    );
    if args.demo || !tables.is_empty() {
        args.listening.tls.ensure_both_ways("tables are loaded by calling the broker")?;
    }
    let listener = serve::bind(&args.listen, &args.listening, args.tokens.missing_flag()).await?;
    // Keeps the machine's other users from going round the broker.
    let secret = Secret::random();
    let own_dialer = args.listening.tls.dialer(Some(secret.clone()))?;
    let count = args.servers.get();
    let mut servers =
        Servers::start(count, &args.store, &args.limits.shared_by(count), &secret).await?;

    let config = tamis_broker::Config {
        store: args.store,
        servers: servers.addresses(),
        resources: resources::local_broker(),
        access: Access { tokens_file: args.tokens.tokens, own_token: Some(secret.clone()) },
        dialer: Dialer { tls: None, token: Some(secret) },
    };
    let serve = |listener, shutdown| tamis_broker::serve(config, listener, shutdown);
    let when_ready = async |address: &str| {
        welcome(&Client::new(address, &own_dialer)?, args.demo, tables, &args.csv).await
    };
    let outcome = select! {
        outcome = serve::until_signal(listener, serve, when_ready) => outcome,
        error = servers.first_exit() => Err(error),
    };
    servers.stop().await;
    outcome
}

/// Loads the tables that the store lacks, and shows how to query them.
async fn welcome(
    client: &Client,
    demo: bool,
    tables: Vec<(String, Vec<PathBuf>)>,
    csv: &CsvOptions,
) -> Result<()> {
    let mut examples = Vec::new();
    if demo {
        if is_new(client, demo::TABLE).await? {
            demo::load(client).await?;
        }
        examples.extend(demo::examples());
    }
    for (table, paths) in tables {
        examples.extend(tour::first_look(&table));
        if is_new(client, &table).await? {
            let options = LoadOptions { table, ..LoadOptions::default() };
            load::files(client, options, paths, csv.clone()).await?;
        }
    }
    tour::show(client, &examples).await;
    Ok(())
}

async fn is_new(client: &Client, table: &str) -> Result<bool> {
    let exists = client.table_schema(table).await?.is_some();
    if exists {
        say(format_args!("table {table} is already in the store, so it is not loaded again"));
    }
    Ok(!exists)
}
