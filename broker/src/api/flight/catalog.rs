//! Answers to Flight SQL's questions about tables.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, FieldRef, Schema},
    error::ArrowError,
};
use arrow_flight::{error::FlightError, sql::Command};
use tamis_common::catalog::Snapshot;
use tonic::Status;

use super::{info, unsupported};
use crate::sql::type_name;

/// The name of the one catalog and the one schema. Tools then leave table names unqualified.
const UNNAMED: &str = "";
const TABLE_TYPE: &str = "TABLE";

pub fn answer(command: Command, tables: &[Arc<Snapshot>]) -> Result<RecordBatch, Status> {
    let built = match command {
        Command::CommandGetCatalogs(question) => {
            let mut catalogs = question.into_builder();
            catalogs.append(UNNAMED);
            catalogs.build()
        }
        Command::CommandGetDbSchemas(question) => {
            let mut schemas = question.into_builder();
            schemas.append(UNNAMED, UNNAMED);
            schemas.build()
        }
        Command::CommandGetTableTypes(question) => {
            let mut types = question.into_builder();
            types.append(TABLE_TYPE);
            types.build()
        }
        Command::CommandGetTables(mut question) => {
            // Names are kept in lower case, and match in any.
            question.table_name_filter_pattern.iter_mut().for_each(|it| it.make_ascii_lowercase());
            let mut listing = question.into_builder();
            let appended = tables.iter().try_for_each(|table| {
                let columns = Vec::from_iter(table.schema.fields().iter().map(with_sql_type));
                listing.append(UNNAMED, UNNAMED, &table.name, TABLE_TYPE, &Schema::new(columns))
            });
            appended.and_then(|()| listing.build())
        }
        Command::CommandGetSqlInfo(question) => {
            info::features().and_then(|features| question.into_builder(&features).build())
        }
        Command::CommandGetXdbcTypeInfo(question) => {
            info::types().and_then(|types| question.into_builder(&types).build())
        }
        Command::CommandGetPrimaryKeys(_) => Ok(no_rows(primary_key_columns())),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_rows(foreign_key_columns())),
        other => return Err(unsupported(&format!("the command {:.200}", other.type_url()))),
    };
    built.map_err(|error| match error {
        FlightError::Arrow(ArrowError::InvalidArgumentError(bad_pattern)) => {
            Status::invalid_argument(bad_pattern)
        }
        other => other.into(),
    })
}

fn with_sql_type(column: &FieldRef) -> Field {
    let mut notes = vec![("TYPE_NAME", type_name(column.data_type()))];
    if let DataType::Decimal128(precision, scale) = column.data_type() {
        notes.extend([("PRECISION", precision.to_string()), ("SCALE", scale.to_string())]);
    }
    let mut column = column.as_ref().clone();
    for (key, value) in notes {
        column.metadata_mut().insert(format!("ARROW:FLIGHT:SQL:{key}"), value);
    }
    column
}

fn no_rows(columns: Vec<Field>) -> RecordBatch {
    RecordBatch::new_empty(Arc::new(Schema::new(columns)))
}

fn column_path(prefix: &str) -> Vec<Field> {
    let parts = [("catalog", true), ("db_schema", true), ("table", false), ("column", false)];
    let field = |(part, is_nullable)| {
        Field::new(format!("{prefix}{part}_name"), DataType::Utf8, is_nullable)
    };
    parts.map(field).into()
}

fn primary_key_columns() -> Vec<Field> {
    let key = vec![
        Field::new("key_name", DataType::Utf8, true),
        Field::new("key_sequence", DataType::Int32, false),
    ];
    [column_path(""), key].concat()
}

fn foreign_key_columns() -> Vec<Field> {
    let key = vec![
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    [column_path("pk_"), column_path("fk_"), key].concat()
}
