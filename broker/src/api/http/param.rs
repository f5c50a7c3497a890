//! Reads a query parameter from JSON.

#[cfg(test)]
mod tests;

use serde_json::value::RawValue;
use tamis_common::{Error, Result};
use tamis_proto::v1::{Value, ValueList, value::Kind};

/// The most digits that a program needs to print a double.
const DOUBLE_DIGITS: usize = 17;
/// From here on, a double lacks some integers.
const DENSE_DOUBLES_END: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub fn parse_param(json: &str) -> Result<Value> {
    let raw = serde_json::from_str(json).map_err(|_| {
        Error::Invalid("expected JSON, in which text has double quotes: '\"text\"'".into())
    })?;
    from_json(raw)
}

/// Works from the text, since serde_json rounds long integers and may miss a float's last bit.
pub fn from_json(json: &RawValue) -> Result<Value> {
    if !json.get().starts_with('[') {
        return scalar(json);
    }
    let items: Vec<&RawValue> = serde_json::from_str(json.get()).map_err(invalid)?;
    let values = items.into_iter().map(scalar).collect::<Result<_>>()?;
    Ok(Value { kind: Some(Kind::List(ValueList { values })) })
}

fn scalar(json: &RawValue) -> Result<Value> {
    let text = json.get();
    let kind = match text.as_bytes() {
        b"null" => Kind::Null(true),
        b"true" => Kind::Bool(true),
        b"false" => Kind::Bool(false),
        [b'"', ..] => Kind::Text(serde_json::from_str(text).map_err(invalid)?),
        [b'[', ..] => return Err(invalid("a list cannot hold a list")),
        [b'{', ..] => return Err(invalid("an object is not a SQL value")),
        _ => number(text).ok_or_else(|| {
            invalid(format!("{text:.40} does not fit 64 bits; pass it as text and cast it"))
        })?,
    };
    Ok(Value { kind: Some(kind) })
}

fn number(text: &str) -> Option<Kind> {
    if text.contains(['.', 'e', 'E']) {
        return text.parse().ok().filter(|float| holds(*float, text)).map(Kind::Float);
    }
    text.parse().map(Kind::Int).or_else(|_| text.parse().map(Kind::Uint)).ok()
}

/// Whether `text` is an ordinary spelling of `float`, and not a number that was rounded to it.
fn holds(float: f64, text: &str) -> bool {
    let digits = significant_digits(text);
    if digits.len() <= DOUBLE_DIGITS && float.is_normal() && float.abs() < DENSE_DOUBLES_END {
        return true;
    }
    let places = digits.len().saturating_sub(1).min(usize::from(u8::MAX));
    let printed = [format!("{float:e}"), format!("{float:.places$e}")];
    float.is_finite() && printed.iter().any(|printed| significant_digits(printed) == digits)
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}
