use std::sync::Arc;

use arrow::{
    array::{ArrayRef, DictionaryArray, Int64Array, StringArray, StringViewArray},
    datatypes::{DataType, Int8Type},
};
use parquet::{
    data_type::{Int96, Int96Type},
    file::writer::SerializedFileWriter,
    schema::parser::parse_message_type,
};

use super::*;
use crate::read::tests::{Read, assert_fails, parquet_bytes, read};

fn round_trip(column: ArrayRef, group_rows: usize) -> Read {
    read(&[("t.parquet", &parquet_bytes(column, group_rows))], &[]).unwrap()
}

#[test]
fn rows_keep_their_order_across_row_groups_and_parts() {
    let row_bytes = PART_BYTES as usize / 1000;
    let rows = (0..2500).map(|row| row.to_string() + &"x".repeat(row_bytes));
    let column: ArrayRef = Arc::new(StringArray::from_iter_values(rows));
    assert!(round_trip(column.clone(), 7).rows["a"] == column);
}

#[test]
fn views_and_dictionaries_become_plain_text() {
    let text = [Some("x"), None, Some("longer than a view's twelve bytes")];
    let columns: [ArrayRef; 2] = [
        Arc::new(StringViewArray::from_iter(text)),
        Arc::new(DictionaryArray::<Int8Type>::from_iter(text)),
    ];
    for column in columns {
        let load = round_trip(column, 2);
        assert_eq!(load.rows["a"].data_type(), &DataType::Utf8);
        assert_eq!(load.values("a"), text.map(|text| text.unwrap_or("NULL")));
    }
}

#[test]
fn a_file_without_rows_still_has_columns() {
    let load = round_trip(Arc::new(Int64Array::new_null(0)), 1);
    assert_eq!((load.rows.num_rows(), load.rows["a"].data_type()), (0, &DataType::Int64));
}

#[test]
fn a_damaged_page_is_an_error() {
    let mut bytes = parquet_bytes(Arc::new(Int64Array::from_iter_values(0..100)), 100);
    bytes[4..40].fill(0xff);
    assert_fails(read(&[("t.parquet", &bytes)], &[]), "t.parquet: ");
}

/// Each value is a Julian day and the nanoseconds since its start.
fn int96(values: &[(u32, u32)]) -> Result<Read> {
    let schema = Arc::new(parse_message_type("message m { required int96 a; }")?);
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default())?;
    let mut group = writer.next_row_group()?;
    let mut column = group.next_column()?.unwrap();
    let values = values.iter().map(|&(day, nanoseconds)| Int96::from(vec![nanoseconds, 0, day]));
    column.typed::<Int96Type>().write_batch(&Vec::from_iter(values), None, None)?;
    column.close()?;
    group.close()?;
    read(&[("t.parquet", &writer.into_inner()?)], &[])
}

#[test]
fn old_style_timestamps_neither_wrap_nor_round() {
    let (far, fine) = ((5_373_484, 0), (2_440_588, 1));
    assert_eq!(int96(&[far]).unwrap().values("a"), ["9999-12-31T00:00:00"]);
    assert_eq!(int96(&[fine]).unwrap().values("a"), ["1970-01-01T00:00:00.000000001"]);
    assert_fails(int96(&[far, fine]), "no type holds both");
}
