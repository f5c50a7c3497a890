//! `tamis server` and `tamis broker`: listen, say where, and stop on a signal.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    io,
    net::TcpListener,
    select,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    args::{BrokerArgs, ServerArgs},
    terminal::say,
};

/// How the first line on stdout starts. The address follows.
pub const LISTENING_ON: &str = "listening on ";
/// Lets ordinary queries finish, without letting a stalled client hold the process.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub async fn server(args: ServerArgs) -> Result<()> {
    let config = tamis_server::Config { store: args.store, resources: args.limits.shared_by(1) };
    let listener = bind(&args.listen).await?;
    let serve = |listener, shutdown| tamis_server::serve(config, listener, shutdown);
    select! {
        outcome = until_signal(listener, serve, async |_| Ok(())) => outcome,
        () = stdin_closed(), if args.exit_with_stdin => Ok(()),
    }
}

pub async fn broker(args: BrokerArgs) -> Result<()> {
    let resources = args.limits.shared_by(1);
    let config = tamis_broker::Config { store: args.store, servers: args.servers, resources };
    let serve = |listener, shutdown| tamis_broker::serve(config, listener, shutdown);
    until_signal(bind(&args.listen).await?, serve, async |_| Ok(())).await
}

pub async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves until SIGINT or SIGTERM. Once calls are answered, prints the address and runs
/// `when_ready` with an address to call; its failure ends the service.
pub async fn until_signal<Serving: Future<Output = tamis_common::Result<()>>>(
    listener: TcpListener,
    serve: impl FnOnce(TcpListener, BoxFuture<'static, ()>) -> Serving,
    when_ready: impl AsyncFnOnce(&str) -> Result<()>,
) -> Result<()> {
    let address = listener.local_addr()?;
    let signalled = stop_signal()?.shared();
    let mut serving = pin!(serve(listener, signalled.clone().boxed()));
    let starting = async {
        let own_address = callable(address).to_string();
        wait_for_answer(&own_address).await?;
        say(format_args!("{LISTENING_ON}{address}"));
        when_ready(&own_address).await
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

/// The call waits in the listener's queue while the service opens its store.
async fn wait_for_answer(address: &str) -> Result<()> {
    let mut health = HealthClient::new(tamis_common::rpc::channel(address)?);
    let answer = health.check(HealthCheckRequest::default()).await;
    answer.map(drop).with_context(|| format!("{address} does not answer its health check"))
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
