//! A hash of a statement without its literals. It guides scheduling only, so it may be rough.

/// Enough to tell statements apart, without reading through a huge IN list.
const HASHED_BYTES: usize = 4096;
/// FNV-1a's 64-bit prime.
const MULTIPLIER: u64 = 0x100_0000_01b3;

pub(super) fn of(sql: &str) -> u64 {
    let (mut hash, mut in_text, mut in_name) = (0, false, false);
    for byte in sql.bytes().take(HASHED_BYTES) {
        in_text ^= byte == b'\'';
        in_name = byte.is_ascii_alphabetic() || byte == b'_' || (in_name && byte.is_ascii_digit());
        if !in_text && in_name {
            hash = (hash ^ u64::from(byte)).wrapping_mul(MULTIPLIER);
        }
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::of;

    #[test]
    fn literals_do_not_count_but_names_do() {
        let shape = of("SELECT c1 FROM t WHERE a IN (1, 2) AND b = 'x'");
        assert_eq!(shape, of("SELECT c1 FROM t WHERE a IN (-30) AND b = 'it''s'"));
        assert_ne!(shape, of("SELECT c2 FROM t WHERE a IN (1, 2) AND b = 'x'"));
    }
}
