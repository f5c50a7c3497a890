//! Order-preserving conversions between values and their words or bytes.

/// The word of `-0.0`. It sits just below `0.0`, which SQL treats as the same value.
pub const NEGATIVE_ZERO: i64 = -1;
/// The word of every NaN: equal to itself and above infinity, as in PostgreSQL.
pub const NAN: i64 = 0x7ff8 << 48;

#[inline(always)]
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

#[inline(always)]
pub fn from_float(value: f64) -> i64 {
    if value.is_nan() { NAN } else { flip_negative(value.to_bits() as i64) }
}

#[inline(always)]
pub fn to_float(word: i64) -> f64 {
    f64::from_bits(flip_negative(word) as u64)
}

#[inline(always)]
pub fn from_unsigned(value: u64) -> i64 {
    value as i64 ^ i64::MIN
}

#[inline(always)]
pub fn to_unsigned(word: i64) -> u64 {
    (word ^ i64::MIN) as u64
}

/// The bytes of an integer or decimal that may not fit a word.
pub fn from_wide(value: i128) -> [u8; 16] {
    (value ^ i128::MIN).to_be_bytes()
}

/// The inverse of [`from_wide`]. Bytes of another length, such as a NULL's, give 0.
pub fn to_wide(bytes: &[u8]) -> i128 {
    bytes.try_into().map_or(0, |bytes| i128::from_be_bytes(bytes) ^ i128::MIN)
}

/// A word that never orders two strings the wrong way round, but ties those with a common prefix.
pub fn from_prefix(bytes: &[u8]) -> i64 {
    let mut prefix = [0; 8];
    let len = bytes.len().min(8);
    prefix[..len].copy_from_slice(&bytes[..len]);
    from_unsigned(u64::from_be_bytes(prefix))
}

/// The least string above all that start with `prefix`, if there is one.
pub fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    let mut next = prefix[..=last].to_vec();
    next[last] += 1;
    Some(next)
}
