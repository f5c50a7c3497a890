//! The `grpc-timeout` header.
//!
//! Tonic answers an expired call with CANCELLED, at either end. So every call is given a little
//! less time than it asked for, and ends in DEADLINE_EXCEEDED before those timers fire.

use std::time::Duration;

use tonic::{codegen::http::HeaderMap, metadata::MetadataMap};

const HEADER: &str = "grpc-timeout";
/// A tenth of the timeout, up to this, is left for the answer to reach the caller.
const LONGEST_MARGIN: Duration = Duration::from_millis(20);

/// How long the call may take, if its caller said.
pub fn timeout_of(metadata: &MetadataMap) -> Option<Duration> {
    parse(metadata.get(HEADER)?.as_bytes())
}

pub(super) fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    parse(headers.get(HEADER)?.as_bytes())
}

fn parse(header: &[u8]) -> Option<Duration> {
    let (unit, digits) = header.split_last()?;
    let count: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    let unit = match unit {
        b'H' => Duration::from_hours(1),
        b'M' => Duration::from_mins(1),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    let timeout = unit * count;
    Some(timeout - (timeout / 10).min(LONGEST_MARGIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_cut_by_its_margin() {
        assert_eq!(parse(b"100m"), Some(Duration::from_millis(90)));
        assert_eq!(parse(b"2000000u"), Some(Duration::from_millis(1980)));
        assert_eq!(parse(b"0n"), Some(Duration::ZERO));
        assert_eq!(parse(b"99999999H"), Some(Duration::from_hours(99_999_999) - LONGEST_MARGIN));
    }

    #[test]
    fn a_malformed_timeout_is_ignored() {
        for header in ["", "S", "10", "-1S", "1.5S", "1s", "99999999999999999999H"] {
            assert_eq!(parse(header.as_bytes()), None, "{header}");
        }
    }
}
