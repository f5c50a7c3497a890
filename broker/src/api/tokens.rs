//! Named bearer tokens, from a file that is read again every second.

mod file;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use parking_lot::RwLock;
use tamis_common::{
    Error, Result,
    rpc::{Guard, Secret, credentials},
};
use tokio::{task::spawn_blocking, time::sleep};
use tonic::codegen::http::{Extensions, HeaderMap, header::AUTHORIZATION};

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
            tracing::warn!("{fault}; the earlier tokens stay in force");
        }
        last_fault = fault;
    }
}

/// The token in an `authorization` header. Tools that can only log in give it as the password.
pub fn presented_token(authorization: &[u8]) -> Option<Vec<u8>> {
    if let Some(token) = credentials(authorization, "Bearer") {
        return Some(token.to_vec());
    }
    // Go's Flight SQL driver leaves out the padding.
    let unpadded = credentials(authorization, "Basic")?.split(|&byte| byte == b'=').next()?;
    let login = BASE64_STANDARD_NO_PAD.decode(unpadded).ok()?;
    login.splitn(2, |&byte| byte == b':').nth(1).map(<[u8]>::to_vec)
}

impl Guard for Tokens {
    fn check(&self, headers: &HeaderMap, extensions: &mut Extensions) -> Result<()> {
        let sent = headers.get(AUTHORIZATION).and_then(|header| presented_token(header.as_bytes()));
        let listed = self.listed.read();
        let mut known = listed.iter().chain(&self.own);
        let token = sent.and_then(|sent| known.find(|token| token.secret.is(&sent)));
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
