//! The names of tables, and hints for mistyped names.

use crate::{Error, Result};

/// Well inside what file systems allow for a directory's name.
const MAX_NAME_BYTES: usize = 128;

/// The form of a name that the store uses. No such name can lead out of its directory.
pub fn table_name(name: &str) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(name.to_ascii_lowercase());
    }
    Err(Error::Invalid(format!(
        "\"{name:.MAX_NAME_BYTES$}\" is not a table name: use 1 to {MAX_NAME_BYTES} letters, digits \
         and underscores"
    )))
}

/// Those of `others` that `name` may be a slip for, the likeliest first.
pub(super) fn near<'a>(name: &str, others: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return Vec::new();
    }
    let name = name.to_lowercase();
    let scored = others.map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other));
    let mut near: Vec<_> =
        scored.filter(|(slips, other)| *slips <= other.len().div_ceil(3)).collect();
    near.sort_unstable();
    near.into_iter().map(|(_, other)| other).collect()
}

pub(super) fn hint(nearest: Option<&str>) -> String {
    nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default()
}
