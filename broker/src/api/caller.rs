//! Who sent a call, and what they may do.

use std::{fmt, net::SocketAddr, sync::Arc};

use tamis_common::{Error, Result, telemetry::TraceParent};
use tonic::Request;

pub const WHOLE_PERCENT: usize = 100;

#[derive(Clone, Debug)]
pub struct Caller {
    pub grant: Arc<Grant>,
    pub address: Option<SocketAddr>,
    pub trace: TraceParent,
}

/// What a token allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Tokens of one name are one caller. Empty on a broker that asks for no token.
    pub name: String,
    pub may_write: bool,
    /// `None` means every table.
    pub tables: Option<Vec<String>>,
    /// Of each lane's slots and queue.
    pub share_percent: usize,
}

impl Caller {
    pub fn of<T>(request: &Request<T>) -> Result<Self> {
        let grant = request.extensions().get::<Arc<Grant>>().cloned();
        let grant = grant.ok_or_else(|| Error::Internal("a call went past the guard".into()))?;
        let trace = TraceParent::of(request.metadata().as_ref());
        Ok(Self { grant, address: request.remote_addr(), trace })
    }
}

impl Grant {
    pub fn unlimited(name: &str) -> Self {
        Self { name: name.into(), may_write: true, tables: None, share_percent: WHOLE_PERCENT }
    }

    pub fn may_read(&self, table: &str) -> bool {
        let has_it = |tables: &Vec<String>| tables.iter().any(|it| it.eq_ignore_ascii_case(table));
        self.tables.as_ref().is_none_or(has_it)
    }

    pub fn check_load(&self, table: &str) -> Result<()> {
        if self.may_write && self.may_read(table) {
            return Ok(());
        }
        let reason = if self.may_write { "may not load into that table" } else { "is read-only" };
        Err(Error::Forbidden(format!("the token {} {reason}", self.name)))
    }

    /// Whether it may see and kill the other's queries, whose SQL can hold values of any table.
    pub fn oversees(&self, other: &Self) -> bool {
        self.name == other.name || (self.may_write && self.tables.is_none())
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (self.grant.name.as_str(), self.address) {
            ("", Some(address)) => write!(formatter, "{address}"),
            (name, Some(address)) => write!(formatter, "{name}@{address}"),
            (name, None) => formatter.write_str(name),
        }
    }
}
