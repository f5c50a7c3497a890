//! Named bearer tokens, from a file that is read again every second.

mod file;

use std::{
    fs,
    io::{Write, stderr},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::RwLock;
use tamis_common::{
    Error, Result,
    rpc::{Guard, Secret},
};
use tokio::{task::spawn_blocking, time::sleep};
use tonic::codegen::http::{Extensions, HeaderMap};

use self::file::Token;
use super::caller::Grant;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// Which calls a broker takes.
#[derive(Default)]
pub struct Access {
    /// Without a file, every call may do everything.
    pub tokens_file: Option<PathBuf>,
    /// One more token, without limits, for the program that embeds the broker.
    pub own_token: Option<Secret>,
}

struct Tokens {
    listed: RwLock<Vec<Token>>,
    own: Option<Token>,
}

struct Anyone(Arc<Grant>);

impl Access {
    /// Fails if the file is not valid now. If it stops being so, the last valid tokens stay.
    pub(crate) fn guard(self) -> Result<Arc<dyn Guard>> {
        let Some(path) = self.tokens_file else {
            return Ok(Arc::new(Anyone(Arc::new(Grant::unlimited("")))));
        };
        let own = self.own_token.map(|secret| Token { secret, grant: Grant::unlimited("").into() });
        let tokens = Arc::new(Tokens { listed: RwLock::new(read(&path)?), own });
        tokio::spawn(follow(Arc::downgrade(&tokens), path.into()));
        Ok(tokens)
    }
}

fn read(path: &Path) -> Result<Vec<Token>> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string());
    text.and_then(|text| file::parse(&text)).map_err(|fault| {
        Error::Invalid(format!("cannot use the tokens in {}: {fault}", path.display()))
    })
}

async fn follow(tokens: Weak<Tokens>, path: Arc<Path>) {
    let mut last_fault = None;
    loop {
        sleep(RELOAD_INTERVAL).await;
        let path = path.clone();
        let Ok(outcome) = spawn_blocking(move || read(&path)).await else { continue };
        let Some(tokens) = tokens.upgrade() else { return };
        let fault = outcome.map(|listed| *tokens.listed.write() = listed).err();
        let fault = fault.map(|error| error.to_string());
        if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
            writeln!(stderr(), "warning: {fault}; the earlier tokens stay in force").ok();
        }
        last_fault = fault;
    }
}

impl Guard for Tokens {
    fn check(&self, headers: &HeaderMap, extensions: &mut Extensions) -> Result<()> {
        let listed = self.listed.read();
        let token = listed.iter().chain(&self.own).find(|token| token.secret.is_in(headers));
        let refusal = || Error::Unauthenticated("the bearer token is missing or unknown".into());
        extensions.insert(token.ok_or_else(refusal)?.grant.clone());
        Ok(())
    }
}

impl Guard for Anyone {
    fn check(&self, _: &HeaderMap, extensions: &mut Extensions) -> Result<()> {
        extensions.insert(self.0.clone());
        Ok(())
    }
}
