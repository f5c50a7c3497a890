//! The flags for credentials and TLS. The doc comments here are the `--help` text.
//!
//! Secrets are parsed after clap, which would quote a faulty value in its error.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, builder::BoolishValueParser};
use tamis_common::rpc::{Dialer, Secret, ServerTls};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

const HEADING: &str = "Security";

#[derive(Args)]
pub struct Tls {
    /// This process's certificate chain, in PEM. A broker or server that has one serves only TLS
    #[arg(long, env = "TAMIS_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    #[arg(help_heading = HEADING)]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "TAMIS_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    #[arg(help_heading = HEADING)]
    tls_key: Option<PathBuf>,
    /// Call other processes over TLS, trusting these PEM certificates
    #[arg(long, env = "TAMIS_TLS_CA", value_name = "FILE", help_heading = HEADING)]
    pub tls_ca: Option<PathBuf>,
    /// The name that their certificates must have [default: the host or IP address called]
    #[arg(long, env = "TAMIS_TLS_NAME", value_name = "NAME", requires = "tls_ca")]
    #[arg(help_heading = HEADING)]
    pub tls_name: Option<String>,
}

#[derive(Args)]
pub struct Listening {
    #[command(flatten)]
    pub tls: Tls,
    /// Take only callers with a certificate signed by one of these PEM certificates
    #[arg(long, env = "TAMIS_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    #[arg(help_heading = HEADING)]
    pub tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback even though callers need no credentials
    #[arg(long, env = "TAMIS_ALLOW_UNAUTHENTICATED", value_parser = BoolishValueParser::new())]
    #[arg(help_heading = HEADING)]
    allow_unauthenticated: bool,
}

#[derive(Args)]
pub struct Tokens {
    /// Take only calls with a token from this file, which is read again every second
    #[arg(long, env = "TAMIS_TOKENS", value_name = "FILE", help_heading = HEADING)]
    pub tokens: Option<PathBuf>,
}

#[derive(Args)]
pub struct ClusterSecret {
    /// What brokers and servers present to servers. Of several, the first is sent and any is
    /// accepted. Prefer the variable, since other users can see flags
    #[arg(long, env = CLUSTER_SECRET_VARIABLE, value_name = "SECRET,...", hide_env_values = true)]
    #[arg(allow_hyphen_values = true, help_heading = HEADING)]
    cluster_secret: Option<String>,
}

pub const CLUSTER_SECRET_VARIABLE: &str = "TAMIS_CLUSTER_SECRET";

#[derive(Args)]
pub struct Credentials {
    /// The bearer token to send. Prefer the variable, since other users can see flags
    #[arg(long, env = "TAMIS_TOKEN", value_name = "SECRET", hide_env_values = true)]
    #[arg(allow_hyphen_values = true, help_heading = HEADING)]
    token: Option<String>,
    #[command(flatten)]
    tls: Tls,
}

impl Tls {
    pub fn dialer(&self, token: Option<Secret>) -> Result<Dialer> {
        let Some(ca) = &self.tls_ca else { return Ok(Dialer { tls: None, token }) };
        let mut tls =
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(certificates(ca)?));
        if let Some((chain, key)) = self.identity()? {
            tls = tls.identity(Identity::from_pem(chain, key));
        }
        if let Some(name) = &self.tls_name {
            tls = tls.domain_name(name);
        }
        Ok(Dialer { tls: Some(tls), token })
    }

    /// For a process that calls one like itself, and so must use TLS both ways or neither.
    pub fn ensure_both_ways(&self, why: &str) -> Result<()> {
        let is_even = self.tls_cert.is_some() == self.tls_ca.is_some();
        ensure!(is_even, "--tls-cert and --tls-ca go together here, because {why}");
        Ok(())
    }

    /// The certificate chain and its key, in PEM.
    fn identity(&self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        Ok(Some((certificates(cert)?, read(key)?)))
    }
}

impl Listening {
    pub fn server_tls(&self) -> Result<Option<ServerTls>> {
        let Some((chain, key)) = self.tls.identity()? else { return Ok(None) };
        let client_ca = self.tls_client_ca.as_deref().map(certificates).transpose()?;
        Ok(Some(ServerTls::new(&chain, &key, client_ca.as_deref())?))
    }

    /// `missing_flag` is the flag that would make callers present a secret, unless it was given.
    pub fn ensure_guarded(&self, at: &[SocketAddr], missing_flag: Option<&str>) -> Result<()> {
        let is_private = at.iter().all(|address| address.ip().to_canonical().is_loopback());
        let Some(flag) = missing_flag else { return Ok(()) };
        ensure!(
            is_private || self.tls_client_ca.is_some() || self.allow_unauthenticated,
            "anyone who can reach this address could read and write every table: give {flag} or \
             --tls-client-ca, or else --allow-unauthenticated"
        );
        Ok(())
    }
}

impl Tokens {
    pub fn missing_flag(&self) -> Option<&'static str> {
        self.tokens.is_none().then_some("--tokens")
    }
}

impl ClusterSecret {
    pub fn parse(&self) -> Result<Vec<Secret>> {
        let secrets = self.cluster_secret.iter().flat_map(|list| list.split(','));
        let secrets = secrets.map(|secret| Secret::new(secret.trim()));
        secrets.collect::<Result<_, _>>().context("--cluster-secret is not valid")
    }

    pub fn missing_flag(&self) -> Option<&'static str> {
        self.cluster_secret.is_none().then_some("--cluster-secret")
    }
}

impl Credentials {
    pub fn dialer(&self) -> Result<Dialer> {
        // Without this, a caller who meant to use TLS would send the token in the clear.
        ensure!(
            self.tls.tls_cert.is_none() || self.tls.tls_ca.is_some(),
            "--tls-cert needs --tls-ca"
        );
        let token = self.token.as_deref().map(|token| Secret::new(token.trim()));
        self.tls.dialer(token.transpose().context("--token is not valid")?)
    }
}

fn certificates(path: &Path) -> Result<Vec<u8>> {
    let pem = read(path)?;
    let has_one = memchr::memmem::find(&pem, b"-----BEGIN CERTIFICATE-----").is_some();
    ensure!(has_one, "{} holds no PEM certificate", path.display());
    Ok(pem)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        listening: Listening,
        #[command(flatten)]
        tokens: Tokens,
    }

    fn may_listen(addresses: &[&str], flags: &str) -> bool {
        let flags = Flags::parse_from(["tamis"].into_iter().chain(flags.split_whitespace()));
        let addresses: Vec<_> = addresses.iter().map(|address| address.parse().unwrap()).collect();
        flags.listening.ensure_guarded(&addresses, flags.tokens.missing_flag()).is_ok()
    }

    #[test]
    fn only_loopback_needs_no_credentials() {
        assert!(may_listen(&["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"], ""));
        for open in ["0.0.0.0:1", "[::]:1"] {
            assert!(!may_listen(&["127.0.0.1:1", open], ""));
            assert!(!may_listen(&[open], "--tls-cert c --tls-key k"));
            assert!(may_listen(&[open], "--tls-cert c --tls-key k --tls-client-ca a"));
            assert!(may_listen(&[open], "--tokens t"));
            assert!(may_listen(&[open], "--allow-unauthenticated"));
        }
    }
}
