//! Who sent a call.

use std::{fmt, net::SocketAddr};

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub address: Option<SocketAddr>,
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.address {
            Some(address) => address.fmt(formatter),
            None => formatter.write_str("unknown"),
        }
    }
}
