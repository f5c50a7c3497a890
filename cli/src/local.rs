//! `tamis local`: a broker in this process, and servers as its children.

mod demo;
mod invitation;
mod servers;
mod table_name;
mod tour;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tamis_broker::Access;
use tamis_common::{
    catalog::Store,
    rpc::{Dialer, Secret},
};
use tamis_proto::v1::LoadOptions;
use tokio::select;

use self::{invitation::Invitation, servers::Servers};
use crate::{
    args::LocalArgs,
    client::Client,
    load::{self, ReadOptions},
    resources, serve,
    terminal::say,
};

pub async fn run(args: LocalArgs) -> Result<()> {
    let _telemetry = args.telemetry.start("local").await?;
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
    let invitation = Invitation::new(&args.listening, &args.tokens);
    // A store that cannot be used is reported once, and not by every server.
    Store::open(&args.store).await?;
    let mut servers = Servers::start(&args, &secret).await?;

    let config = tamis_broker::Config {
        store: args.store,
        servers: servers.addresses(),
        resources: resources::local_broker(),
        access: Access { tokens_file: args.tokens.tokens, own_token: Some(secret.clone()) },
        queries: args.telemetry.query_logging(),
        dialer: Dialer { tls: None, token: Some(secret) },
    };
    let serve = |listener, shutdown| tamis_broker::serve(config, listener, shutdown);
    let when_ready = async |address: &str| {
        let client = Client::new(address, &own_dialer)?;
        welcome(&client, args.demo, tables, &args.reading, &invitation).await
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
    reading: &ReadOptions,
    invitation: &Invitation,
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
            load::files(client, options, paths, reading.clone()).await?;
        }
    }
    tour::show(client, &examples, invitation).await;
    Ok(())
}

async fn is_new(client: &Client, table: &str) -> Result<bool> {
    let exists = client.table_schema(table).await?.is_some();
    if exists {
        say(format_args!("table {table} is already in the store, so it is not loaded again"));
    }
    Ok(!exists)
}
