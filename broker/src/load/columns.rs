//! The types that tables store, and the conversions that bring a load's columns to them.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, new_null_array, timezone::Tz},
    compute::{CastOptions, cast_with_options},
    datatypes::{
        DECIMAL128_MAX_PRECISION, DataType, DataType::*, Decimal128Type, Field, Schema, SchemaRef,
    },
    error::ArrowError,
};
use tamis_common::{Error, Result};

/// The type in which a column is stored. It holds every value of the column's own type.
fn stored_type(field: &Field) -> Result<DataType> {
    fn of(data_type: &DataType) -> Option<DataType> {
        Some(match data_type {
            Dictionary(_, values) => return of(values),
            Null | Utf8 | LargeUtf8 | Utf8View => Utf8,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
            Float16 => Float32,
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                let fits = (1..=DECIMAL128_MAX_PRECISION).contains(digits)
                    && i16::from(*scale) <= i16::from(*digits);
                return fits.then_some(Decimal128(*digits, *scale));
            }
            Timestamp(_, Some(zone)) if zone.parse::<Tz>().is_err() => return None,
            Boolean | Float32 | Float64 | Date32 | Date64 | Timestamp(..) => data_type.clone(),
            other if other.is_integer() => other.clone(),
            _ => return None,
        })
    }
    of(field.data_type()).ok_or_else(|| {
        let (name, data_type) = (field.name(), field.data_type());
        Error::Invalid(format!("column {name} has type {data_type}, which a table cannot store"))
    })
}

/// The columns of the table that a first load creates.
pub fn table_schema(sent: &Schema) -> Result<SchemaRef> {
    if sent.fields().is_empty() {
        return Err(Error::Invalid("a table needs at least one column".into()));
    }
    let field = |field: &Arc<Field>| Ok(Field::new(field.name(), stored_type(field)?, true));
    Ok(Arc::new(Schema::new(sent.fields().iter().map(field).collect::<Result<Vec<_>>>()?)))
}

/// For each column of the table, the position of the sent column with its name. Case is ignored
/// where no name matches exactly.
pub fn matching(sent: &Schema, table: &Schema) -> Result<Vec<usize>> {
    let mut names = HashSet::new();
    if let Some(twice) = sent.fields().iter().find(|field| !names.insert(field.name())) {
        return Err(Error::Invalid(format!("the load has two columns named {}", twice.name())));
    }
    let mut order = vec![None; table.fields().len()];
    for (position, field) in sent.fields().iter().enumerate() {
        stored_type(field)?;
        let name = field.name();
        let in_another_case = || {
            let is_free = |column: &Field| !names.contains(column.name());
            (table.fields().iter())
                .position(|column| column.name().eq_ignore_ascii_case(name) && is_free(column))
        };
        match table.fields().find(name).map(|(column, _)| column).or_else(in_another_case) {
            Some(column) if order[column].is_none() => order[column] = Some(position),
            _ => return Err(Error::Invalid(format!("the table has no column named {name}"))),
        }
    }
    let found = |(position, column): (Option<usize>, &Arc<Field>)| {
        position.ok_or_else(|| Error::Invalid(format!("the load lacks column {}", column.name())))
    };
    order.into_iter().zip(table.fields()).map(found).collect()
}

/// Gives `values` the type of `column`, unless that would change one of them.
pub fn convert(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let (name, sent, wanted) = (column.name(), values.data_type(), column.data_type());
    if values.logical_null_count() == values.len() {
        return Ok(new_null_array(wanted, values.len()));
    }
    let refusal = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!("column {name} has type {wanted}, and cannot take {sent}: {cause}"))
    };
    let stored = stored_type(&Field::new(name, sent.clone(), true))?;
    let values = cast(values, &stored).map_err(|error| refusal(&error))?;
    if stored == *wanted {
        return Ok(values);
    }
    if !are_alike(&stored, wanted) {
        return Err(refusal(&"they are different kinds of value"));
    }
    let converted = cast(&values, wanted).map_err(|error| refusal(&error))?;
    let is_lossless = cast(&converted, &stored).is_ok_and(|back| *back == *values);
    if is_lossless { Ok(converted) } else { Err(refusal(&"a value would change")) }
}

/// Whether a value of one type can mean the same as a value of the other.
fn are_alike(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        // A time without a zone names no instant.
        (Timestamp(_, from), Timestamp(_, to)) => from.is_some() == to.is_some(),
        (Date32 | Date64, Date32 | Date64 | Timestamp(_, None)) | (Utf8, Binary) => true,
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// Fails where Arrow's default would give NULL.
fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let values = cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })?;
    if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
        decimals.validate_decimal_precision(decimals.precision())?;
    }
    Ok(values)
}
