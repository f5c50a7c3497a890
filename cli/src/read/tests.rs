use std::sync::Arc;

use ::parquet::{arrow::ArrowWriter, file::properties::WriterProperties};
use arrow::{
    array::{ArrayRef, StringArray},
    compute::concat_batches,
    datatypes::DataType,
    util::display::{ArrayFormatter, FormatOptions},
};

use super::*;

/// Writes files with the given names and contents, and reads them as one load.
pub fn read(files: &[(&str, &[u8])], existing: Option<SchemaRef>) -> Result<RecordBatch> {
    read_with(files, existing, &CsvOptions::default())
}

fn read_with(
    files: &[(&str, &[u8])],
    existing: Option<SchemaRef>,
    csv: &CsvOptions,
) -> Result<RecordBatch> {
    let directory = tempfile::tempdir()?;
    let mut paths = Vec::new();
    for (name, contents) in files {
        let path = directory.path().join(name);
        fs::write(&path, contents)?;
        paths.push(path);
    }
    let mut batches = Vec::new();
    for part in Files::open(&paths, csv)?.into_parts("t", existing)? {
        part(&mut |batch| {
            batches.push(batch);
            Ok(())
        })?;
    }
    Ok(concat_batches(batches[0].schema_ref(), &batches)?)
}

pub fn values(batch: &RecordBatch, name: &str) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let formatter = ArrayFormatter::try_new(&batch[name], &options).unwrap();
    (0..batch.num_rows()).map(|row| formatter.value(row).to_string()).collect()
}

#[track_caller]
pub fn assert_fails(outcome: Result<RecordBatch>, expected: &str) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

/// A Parquet file with one column, named `a`.
pub fn parquet_bytes(column: ArrayRef, group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter_with_nullable([("a", column, true)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn csv_files_widen_each_other() {
    let batch =
        read(&[("1.csv", b"a,b,c\n1,1,\n"), ("2.CSV", b"a,b,c\n2.5,02,3\n")], None).unwrap();
    assert_eq!(values(&batch, "a"), ["1.0", "2.5"]);
    assert_eq!(values(&batch, "b"), ["1", "02"]);
    assert_eq!(batch["c"].data_type(), &DataType::Int64);
}

#[test]
fn csv_takes_the_types_of_parquet_beside_it() {
    let parquet = parquet_bytes(Arc::new(StringArray::from(vec!["x"])), 1);
    let batch = read(&[("1.csv", b"a\n1.50\n"), ("2.parquet", &parquet)], None).unwrap();
    assert_eq!(values(&batch, "a"), ["1.50", "x"]);
}

#[test]
fn a_chosen_field_means_null_in_any_column() {
    let csv = CsvOptions { null: Some("NA".into()) };
    let batch = read_with(&[("t.csv", b"a,NA\n1,NA\nNA,NAN\n,na\n")], None, &csv).unwrap();
    assert_eq!(batch["a"].data_type(), &DataType::Int64);
    assert_eq!(values(&batch, "a"), ["1", "NULL", "NULL"]);
    assert_eq!(values(&batch, "NA"), ["NULL", "NAN", "na"]);
}

#[test]
fn a_wrong_file_is_named() {
    let differing = read(&[("1.csv", b"a\n1\n"), ("2.csv", b"a,b\n1,2\n")], None);
    assert_fails(differing, "2.csv has a column \"b\"");
    assert_fails(read(&[("t.json", b"{}")], None), "t.json: unknown format");
    assert_fails(read(&[("t.parquet", b"a,b\n1,2\n3,4\n")], None), "t.parquet: ");
}
