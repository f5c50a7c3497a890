//! SHOW TABLES and DESCRIBE.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use tamis_common::{Result, catalog::Snapshot};

use super::type_name;

fn texts<T: AsRef<str>>(values: impl Iterator<Item = T>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub fn tables(tables: &[Arc<Snapshot>]) -> Result<RecordBatch> {
    let counts = |count: fn(&Snapshot) -> u64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(tables.iter().map(|table| count(table) as i64)))
    };
    Ok(RecordBatch::try_from_iter([
        ("table_name", texts(tables.iter().map(|table| &table.name))),
        ("version", counts(|table| table.version)),
        ("rows", counts(Snapshot::rows)),
        ("segments", counts(Snapshot::segments)),
        ("bytes", counts(Snapshot::bytes)),
    ])?)
}

pub fn columns(table: &Snapshot) -> Result<RecordBatch> {
    let fields = table.schema.fields();
    Ok(RecordBatch::try_from_iter([
        ("column_name", texts(fields.iter().map(|field| field.name()))),
        ("data_type", texts(fields.iter().map(|field| type_name(field.data_type())))),
    ])?)
}
