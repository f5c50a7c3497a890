//! Tokens and cluster secrets, which cannot be printed and are compared in constant time.

use std::{fmt, sync::Arc};

use subtle::ConstantTimeEq;
use tonic::{
    codegen::http::{HeaderMap, header::AUTHORIZATION},
    metadata::AsciiMetadataValue,
};

use crate::{Error, Result};

/// Nothing slows down guessing, so a secret must be too long to guess.
const SHORTEST_BYTES: usize = 16;
const SCHEME: &str = "Bearer";

#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(text: &str) -> Result<Self> {
        if text.len() >= SHORTEST_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(text.into()));
        }
        Err(Error::Invalid(format!(
            "a secret needs at least {SHORTEST_BYTES} printable ASCII characters, and no spaces"
        )))
    }

    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn is(&self, token: &[u8]) -> bool {
        token.ct_eq(self.0.as_bytes()).into()
    }

    /// Whether a call carries this secret as `authorization: Bearer ...`.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let header = headers.get(AUTHORIZATION);
        let token = header.and_then(|header| credentials(header.as_bytes(), SCHEME));
        token.is_some_and(|token| self.is(token))
    }

    pub(super) fn header(&self) -> Option<AsciiMetadataValue> {
        let mut header = AsciiMetadataValue::try_from(format!("{SCHEME} {}", self.0)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

/// What follows the scheme in an `authorization` header, if it has that scheme.
pub fn credentials<'a>(header: &'a [u8], scheme: &str) -> Option<&'a [u8]> {
    let (named, rest) = header.split_at_checked(scheme.len())?;
    rest.strip_prefix(b" ").filter(|_| named.eq_ignore_ascii_case(scheme.as_bytes()))
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.is(other.0.as_bytes())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_secret_matches() {
        let secret = Secret::new("0123456789abcdef").unwrap();
        let matches = |header: &str| {
            secret.is_in(&HeaderMap::from_iter([(AUTHORIZATION, header.parse().unwrap())]))
        };
        assert!(matches("Bearer 0123456789abcdef") && matches("bearer 0123456789abcdef"));
        for wrong in ["", "Bearer ", "Bearer 0123456789abcde", "Bearer 0123456789abcdef0"] {
            assert!(!matches(wrong), "{wrong}");
        }
        assert!(!secret.is_in(&HeaderMap::new()));
        assert!(!format!("{secret:?}").contains("0123"));
    }
}
