//! The columns that a table is declared with or altered to.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tamis_common::{
    Error, Result,
    catalog::{column_index, widened},
};
use tamis_proto::v1::ColumnDefinition;

use crate::sql::{parse_type, type_name};

/// `table` with some columns widened and others added. Adding a column that it has, with the type
/// that it has, changes nothing, so that a call can be retried.
pub fn changed(
    table: &Schema,
    add: &[ColumnDefinition],
    widen: &[ColumnDefinition],
) -> Result<SchemaRef> {
    let mut fields: Vec<Field> = table.fields().iter().map(|field| Field::clone(field)).collect();
    for column in widen {
        let (field, wanted) = (&mut fields[column_index(table, &column.name)?], type_of(column)?);
        if widened(field.data_type(), &wanted).as_ref() != Some(&wanted) {
            return Err(Error::Invalid(format!(
                "column {} cannot be widened from {} to {}; to convert it, replace the table",
                field.name(),
                type_name(field.data_type()),
                type_name(&wanted)
            )));
        }
        field.set_data_type(wanted);
    }
    // Names that differ only in case could be told apart only in quotes.
    let mut positions: HashMap<String, usize> =
        fields.iter().enumerate().map(|(at, field)| (field.name().to_lowercase(), at)).collect();
    for column in add {
        let (name, wanted) = (&column.name, type_of(column)?);
        let fault = match positions.insert(name.to_lowercase(), fields.len()) {
            _ if name.trim().is_empty() => "a column needs a name".to_owned(),
            None => {
                fields.push(Field::new(name, wanted, true));
                continue;
            }
            Some(at) if at >= table.fields().len() => format!("column {name} is given twice"),
            Some(at) if *fields[at].data_type() == wanted => continue,
            Some(at) => {
                let held = type_name(fields[at].data_type());
                format!("the table already has column {}, as {held}", fields[at].name())
            }
        };
        return Err(Error::Invalid(fault));
    }
    Ok(Arc::new(Schema::new(fields)))
}

fn type_of(column: &ColumnDefinition) -> Result<DataType> {
    parse_type(&column.r#type)
        .map_err(|error| Error::Invalid(format!("for column {}, {error}", column.name)))
}
