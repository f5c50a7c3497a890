//! `tamis server` and `tamis broker`: listen, say where, and stop on a signal.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use tamis_broker::Access;
use tamis_common::rpc::Listener;
use tokio::{
    io,
    net::{TcpListener, lookup_host},
    select,
    signal::unix::{SignalKind, signal},
    sync::oneshot,
    time::timeout,
};

use crate::{
    args::{BrokerArgs, ServerArgs},
    security::Listening,
    terminal::say,
};

/// How the first line on stdout starts. The address follows.
pub const LISTENING_ON: &str = "listening on ";
/// Lets ordinary queries finish, without letting a stalled client hold the process.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub async fn server(args: ServerArgs) -> Result<()> {
    let _telemetry = args.telemetry.start("server").await?;
    args.listening.tls.ensure_both_ways("servers call each other")?;
    let (resources, secrets) = (args.limits.shared_by(1), args.secret.parse()?);
    let dialer = args.listening.tls.dialer(secrets.first().cloned())?;
    let (store, id, cache) = (args.store, args.id, args.cache.config());
    let config = tamis_server::Config { store, id, cache, resources, secrets, dialer };
    let bound = bind(&args.listen, &args.listening, args.secret.missing_flag()).await?;
    let serve = |listener, shutdown| tamis_server::serve(config, listener, shutdown);
    select! {
        outcome = until_signal(bound, serve, async |_| Ok(())) => outcome,
        () = stdin_closed(), if args.exit_with_stdin => Ok(()),
    }
}

pub async fn broker(args: BrokerArgs) -> Result<()> {
    let _telemetry = args.telemetry.start("broker").await?;
    let bound = bind(&args.listen, &args.listening, args.tokens.missing_flag()).await?;
    let config = tamis_broker::Config {
        store: args.store,
        servers: args.servers,
        resources: args.limits.shared_by(1),
        access: Access { tokens_file: args.tokens.tokens, own_token: None },
        queries: args.telemetry.query_logging(),
        dialer: args.listening.tls.dialer(args.secret.parse()?.into_iter().next())?,
    };
    let serve = |listener, shutdown| tamis_broker::serve(config, listener, shutdown);
    until_signal(bound, serve, async |_| Ok(())).await
}

/// A listener, and word of when calls to it are answered.
pub struct Bound(Listener, oneshot::Receiver<()>);

/// See [`Listening::ensure_guarded`] for `missing_flag`.
pub async fn bind(
    address: &str,
    listening: &Listening,
    missing_flag: Option<&str>,
) -> Result<Bound> {
    let binding = async {
        let addresses: Vec<_> = lookup_host(address).await?.collect();
        listening.ensure_guarded(&addresses, missing_flag)?;
        anyhow::Ok(TcpListener::bind(&addresses[..]).await?)
    };
    let tls = listening.server_tls()?;
    let socket = binding.await.with_context(|| format!("cannot listen on {address}"))?;
    let (started, has_started) = oneshot::channel();
    Ok(Bound(Listener { socket, tls, started }, has_started))
}

/// Serves until SIGINT or SIGTERM. Once calls are answered, prints the address and runs
/// `when_ready` with an address to call; its failure ends the service.
pub async fn until_signal<Serving: Future<Output = tamis_common::Result<()>>>(
    Bound(listener, has_started): Bound,
    serve: impl FnOnce(Listener, BoxFuture<'static, ()>) -> Serving,
    when_ready: impl AsyncFnOnce(&str) -> Result<()>,
) -> Result<()> {
    let address = listener.socket.local_addr()?;
    let signalled = stop_signal()?.shared();
    let mut serving = pin!(serve(listener, signalled.clone().boxed()));
    tokio::spawn(return_freed_memory());
    let starting = async {
        has_started.await?;
        say(format_args!("{LISTENING_ON}{address}"));
        when_ready(&callable(address).to_string()).await
    };
    select! {
        // A service that fails also fails the calls to it, and has the better explanation.
        biased;
        outcome = &mut serving => return Ok(outcome?),
        () = signalled => {}
        Err(error) = starting => return Err(error),
    }
    Ok(timeout(DRAIN_TIME, serving).await.unwrap_or(Ok(()))?)
}

/// The allocator hands freed memory back only while it is busy, which an idle process never is.
async fn return_freed_memory() {
    const PERIOD: Duration = Duration::from_secs(2);
    loop {
        tokio::time::sleep(PERIOD).await;
        mimalloc::collect(false);
    }
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn stdin_closed() {
    io::copy(&mut io::stdin(), &mut io::sink()).await.ok();
}

/// "All interfaces" can be listened on but not called.
fn callable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}
