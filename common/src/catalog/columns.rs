//! How the log spells columns. The spelling is its own, since Arrow's changes between releases.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    name: String,
    #[serde(rename = "type")]
    stored: Type,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Text,
    Binary,
    Date32,
    Date64,
    /// Precision and scale.
    Decimal(u8, i8),
    Time(#[serde(with = "Unit")] TimeUnit),
    Duration(#[serde(with = "Unit")] TimeUnit),
    /// With its time zone.
    Timestamp(#[serde(with = "Unit")] TimeUnit, Option<Arc<str>>),
    List(Box<Self>),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TimeUnit", rename_all = "lowercase")]
enum Unit {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

/// The types that have no parameter.
static PLAIN: [(Type, DataType); 15] = [
    (Type::Boolean, DataType::Boolean),
    (Type::Int8, DataType::Int8),
    (Type::Int16, DataType::Int16),
    (Type::Int32, DataType::Int32),
    (Type::Int64, DataType::Int64),
    (Type::UInt8, DataType::UInt8),
    (Type::UInt16, DataType::UInt16),
    (Type::UInt32, DataType::UInt32),
    (Type::UInt64, DataType::UInt64),
    (Type::Float32, DataType::Float32),
    (Type::Float64, DataType::Float64),
    (Type::Text, DataType::Utf8),
    (Type::Binary, DataType::Binary),
    (Type::Date32, DataType::Date32),
    (Type::Date64, DataType::Date64),
];

impl Type {
    fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Decimal128(precision, scale) => Self::Decimal(*precision, *scale),
            DataType::Time32(unit) | DataType::Time64(unit) => Self::Time(*unit),
            DataType::Duration(unit) => Self::Duration(*unit),
            DataType::Timestamp(unit, zone) => Self::Timestamp(*unit, zone.clone()),
            DataType::List(item) if !item.data_type().is_nested() => {
                Self::List(Box::new(Self::of(item.data_type())?))
            }
            _ => PLAIN.iter().find(|(_, plain)| plain == data_type)?.0.clone(),
        })
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::Time(unit @ (TimeUnit::Second | TimeUnit::Millisecond)) => {
                DataType::Time32(*unit)
            }
            Self::Time(unit) => DataType::Time64(*unit),
            Self::Duration(unit) => DataType::Duration(*unit),
            Self::Timestamp(unit, zone) => DataType::Timestamp(*unit, zone.clone()),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            _ => (PLAIN.iter().find(|(plain, _)| plain == self))
                .map_or(DataType::Null, |(_, data_type)| data_type.clone()),
        }
    }
}

impl Column {
    pub fn all_of(schema: &Schema) -> Result<Vec<Self>> {
        let column = |field: &FieldRef| {
            let (name, data_type) = (field.name().clone(), field.data_type());
            let unstorable =
                || Error::Invalid(format!("column {name} cannot be stored as {data_type}"));
            let stored = Type::of(data_type).ok_or_else(unstorable)?;
            Ok(Self { name, stored })
        };
        schema.fields().iter().map(column).collect()
    }

    pub fn schema(columns: &[Self]) -> SchemaRef {
        let field = |column: &Self| Field::new(&column.name, column.stored.data_type(), true);
        Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
    }
}
