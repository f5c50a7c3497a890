//! How a table's columns may change while its files stay as they are.

use arrow::datatypes::{DataType, Field, Schema};
use tamis_vector::Kind;

use crate::{Error, Result};

/// The type that holds both without rewriting files: each value keeps its stored form.
pub fn widened(table: &DataType, sent: &DataType) -> Option<DataType> {
    use DataType::*;
    match (table, sent) {
        _ if table == sent => Some(table.clone()),
        (Float32 | Float64, Float32 | Float64) => Some(Float64),
        (Decimal128(digits, scale), Decimal128(other_digits, other_scale)) => {
            let is_stored_alike =
                scale == other_scale && Kind::of(table).ok() == Kind::of(sent).ok();
            is_stored_alike.then(|| Decimal128(*digits.max(other_digits), *scale))
        }
        (List(item), List(other)) => {
            Some(DataType::new_list(widened(item.data_type(), other.data_type())?, true))
        }
        // UInt64 is absent: it is stored with its top bit flipped.
        _ => [UInt8, Int8, UInt16, Int16, UInt32, Int32, Int64]
            .into_iter()
            .find(|wide| holds_integer(wide, table) && holds_integer(wide, sent)),
    }
}

fn holds_integer(wide: &DataType, narrow: &DataType) -> bool {
    let is_wider = narrow.primitive_width() < wide.primitive_width();
    let keeps_sign = wide.is_signed_integer() || narrow.is_unsigned_integer();
    narrow.is_integer() && (narrow == wide || is_wider && keeps_sign)
}

/// The columns that suit the files of both. A failure names the column that stands in the way.
pub fn merged(table: &Schema, sent: &Schema) -> Result<Schema, String> {
    let (table, sent) = (table.fields(), sent.fields());
    let mut fields = Vec::new();
    for (held, new) in table.iter().zip(sent) {
        let (name, held_type, new_type) = (held.name(), held.data_type(), new.data_type());
        if name != new.name() {
            return Err(format!("it now has column {name} where {} was to go", new.name()));
        }
        let data_type = widened(held_type, new_type)
            .ok_or_else(|| format!("its column {name} is now {held_type}, not {new_type}"))?;
        fields.push(Field::new(name, data_type, true));
    }
    let longer = if table.len() > sent.len() { table } else { sent };
    fields.extend(longer[fields.len()..].iter().map(|field| Field::clone(field)));
    Ok(Schema::new(fields))
}

/// The column of exactly this name, or else the only one that differs in case.
pub fn column_index(schema: &Schema, name: &str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let folded = name.to_lowercase();
    let alike: Vec<_> =
        names().enumerate().filter(|(_, other)| other.to_lowercase() == folded).collect();
    match (alike.iter().find(|(_, other)| *other == name), &alike[..]) {
        (Some((index, _)), _) | (None, [(index, _)]) => Ok(*index),
        _ => {
            let hint = super::names::hint(super::names::near(name, names()).first().copied());
            Err(Error::Invalid(format!("there is no column named {name:.256}{hint}")))
        }
    }
}
