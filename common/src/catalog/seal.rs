//! The wrapping of commits and checkpoints: a line of JSON that starts with its own checksum.

use serde::{Serialize, de::DeserializeOwned};
use tamis_vector::hash;

use crate::{Error, Result};

/// The version of everything under `tables/`.
const FORMAT: u32 = 1;
/// The length of an [`opening`].
pub(super) const OPENING_BYTES: usize = 31;

/// What precedes the part of a line that the checksum covers.
pub(super) fn opening(checksum: u64) -> String {
    format!("{{\"checksum\":\"{checksum:016x}\",")
}

fn heading() -> String {
    format!("\"format\":{FORMAT},\"body\":")
}

/// The line, and its checksum.
pub(super) fn seal(body: &impl Serialize) -> Result<(Vec<u8>, u64)> {
    let mut line = (opening(0) + &heading()).into_bytes();
    serde_json::to_writer(&mut line, body).map_err(|error| Error::Internal(error.to_string()))?;
    line.extend(b"}\n");
    let checksum = hash::digest(&line[OPENING_BYTES..]);
    line[..OPENING_BYTES].copy_from_slice(opening(checksum).as_bytes());
    Ok((line, checksum))
}

/// The body, and the line's checksum. A failure says what is wrong with the line.
pub(super) fn unseal<T: DeserializeOwned>(line: &[u8]) -> Result<(T, u64), String> {
    let (found, covered) = line.split_at_checked(OPENING_BYTES).ok_or("it is cut short")?;
    let checksum = hash::digest(covered);
    if found != opening(checksum).as_bytes() {
        return Err("its checksum does not match".into());
    }
    let json = covered
        .strip_prefix(heading().as_bytes())
        .and_then(|rest| rest.strip_suffix(b"}\n"))
        .ok_or("it has a format that this version of Tamis cannot read")?;
    Ok((serde_json::from_slice(json).map_err(|error| error.to_string())?, checksum))
}
