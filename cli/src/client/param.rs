//! Reads a query parameter from JSON.

#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use tamis_proto::v1::{Value, ValueList, value::Kind};

pub fn parse(text: &str) -> Result<Value> {
    let text = text.trim();
    let json = serde_json::from_str(text)
        .context("expected JSON, in which text has double quotes: '\"text\"'")?;
    // serde_json rounds long integers to floats and may miss a float's last bit, so those are
    // read again from their text.
    let kind = match json {
        Json::Null => Kind::Null(true),
        Json::Bool(value) => Kind::Bool(value),
        Json::String(value) => Kind::Text(value),
        Json::Number(_) => number(text)?,
        Json::Array(items) => {
            let values: Result<_> = if items.iter().any(Json::is_f64) {
                text[1..text.len() - 1].split(',').map(parse).collect()
            } else {
                items.iter().map(|item| parse(&item.to_string())).collect()
            };
            Kind::List(ValueList { values: values? })
        }
        Json::Object(_) => bail!("an object is not a SQL value"),
    };
    Ok(Value { kind: Some(kind) })
}

fn number(text: &str) -> Result<Kind> {
    if text.contains(['.', 'e', 'E']) {
        return Ok(Kind::Float(text.parse()?));
    }
    let integer = text.parse().map(Kind::Int).or_else(|_| text.parse().map(Kind::Uint));
    integer.with_context(|| format!("{text} does not fit 64 bits; pass it as text and cast it"))
}
