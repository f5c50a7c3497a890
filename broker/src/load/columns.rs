//! Matches a load's columns to a table's by name, and adds or widens those that it must.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, RecordBatch, new_null_array},
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef},
};
use tamis_common::{Error, Result, catalog::widened};

use super::convert::{convert, stored_type};
use crate::sql::type_name;

/// The table's columns, as the load has left them so far.
#[derive(Clone)]
pub struct Columns {
    pub schema: SchemaRef,
    pub are_fixed: bool,
}

impl Columns {
    /// Those of a table that the load is about to define.
    pub fn none() -> Self {
        Self { schema: Arc::new(Schema::empty()), are_fixed: false }
    }

    /// The rows of `sent` with these columns, or with more or wider ones. Those left out are NULL.
    pub fn conform(&self, sent: &RecordBatch) -> Result<RecordBatch> {
        if sent.num_columns() == 0 {
            return Err(Error::Invalid("a load needs at least one column".into()));
        }
        let mut fields = self.schema.fields().to_vec();
        let mut columns = vec![None; fields.len()];
        let places = matching(sent.schema_ref(), &self.schema)?;
        for ((field, values), place) in
            sent.schema().fields().iter().zip(sent.columns()).zip(places)
        {
            let stored = stored_type(field.data_type()).ok_or_else(|| unstorable(field))?;
            let place = match place {
                Some(place) => place,
                None if self.are_fixed => {
                    let name = field.name();
                    let text = format!("the table has no column named {name}, and {FIXED}");
                    return Err(Error::Invalid(text));
                }
                None => {
                    fields.push(Arc::new(Field::new(field.name(), stored.clone(), true)));
                    columns.push(None);
                    fields.len() - 1
                }
            };
            columns[place] = Some(self.fit(values, &stored, &mut fields[place])?);
        }
        let or_nulls = |(values, field): (Option<ArrayRef>, &FieldRef)| {
            values.unwrap_or_else(|| new_null_array(field.data_type(), sent.num_rows()))
        };
        let columns = columns.into_iter().zip(&fields).map(or_nulls).collect();
        let is_same = fields[..] == self.schema.fields()[..];
        let schema = if is_same { self.schema.clone() } else { Arc::new(Schema::new(fields)) };
        Ok(RecordBatch::try_new(schema, columns)?)
    }

    /// Widens `column` only for a value that needs it: readers of text guess the widest type.
    fn fit(&self, values: &ArrayRef, stored: &DataType, column: &mut FieldRef) -> Result<ArrayRef> {
        let (name, held) = (column.name().clone(), column.data_type().clone());
        let refusal = |cause: &dyn std::fmt::Display| {
            let (held, sent) = (type_name(&held), type_name(values.data_type()));
            Error::Invalid(format!(
                "column {name} has type {held}, and cannot take {sent}: {cause}"
            ))
        };
        let cause = match convert(values, &held) {
            Ok(converted) => return Ok(converted),
            Err(cause) => cause,
        };
        match widened(&held, stored).filter(|wider| *wider != held) {
            None => Err(refusal(&cause)),
            Some(_) if self.are_fixed => Err(refusal(&format!("{cause}, and {FIXED}"))),
            Some(wider) => {
                let converted = convert(values, &wider).map_err(|cause| refusal(&cause))?;
                *column = Arc::new(Field::new(&name, wider, true));
                Ok(converted)
            }
        }
    }
}

const FIXED: &str = "the table's columns are fixed";

fn unstorable(field: &Field) -> Error {
    let (name, data_type) = (field.name(), field.data_type());
    Error::Invalid(format!("column {name} has type {data_type}, which a table cannot store"))
}

/// For each sent column, the position of the table's column with its name. Case is ignored where
/// no name matches exactly.
fn matching(sent: &Schema, table: &Schema) -> Result<Vec<Option<usize>>> {
    let mut names = HashSet::new();
    if let Some(twice) = sent.fields().iter().find(|field| !names.insert(field.name())) {
        return Err(Error::Invalid(format!("the load has two columns named {}", twice.name())));
    }
    let held = || table.fields().iter().map(|column| column.name()).enumerate();
    let exact: HashMap<_, _> = held().map(|(place, name)| (name, place)).collect();
    let mut taken = HashSet::new();
    let place_of = |field: &FieldRef| {
        let name = field.name();
        if let Some(&place) = exact.get(name) {
            return Ok(Some(place));
        }
        let alike: Vec<_> = held().filter(|(_, held)| held.eq_ignore_ascii_case(name)).collect();
        let mut free = alike.iter().filter(|(_, held)| !names.contains(held));
        match (free.next(), free.next(), alike.first()) {
            (Some(&(place, _)), None, _) if taken.insert(place) => Ok(Some(place)),
            (.., Some((_, held))) => Err(Error::Invalid(format!(
                "column {name} is ambiguous: it differs only in case from the table's {held}"
            ))),
            (.., None) => Ok(None),
        }
    };
    sent.fields().iter().map(place_of).collect()
}
