use arrow::{
    array::{ArrayRef, DictionaryArray, Int64Array, StringArray, StringViewArray},
    datatypes::Int8Type,
};

use super::*;
use crate::read::tests::{assert_fails, parquet_bytes, read, values};

fn round_trip(column: ArrayRef, group_rows: usize) -> RecordBatch {
    read(&[("t.parquet", &parquet_bytes(column, group_rows))], None).unwrap()
}

#[test]
fn rows_keep_their_order_across_row_groups_and_parts() {
    let row_bytes = PART_BYTES as usize / 1000;
    let rows = (0..2500).map(|row| row.to_string() + &"x".repeat(row_bytes));
    let column: ArrayRef = Arc::new(StringArray::from_iter_values(rows));
    assert!(round_trip(column.clone(), 7)["a"] == column);
}

#[test]
fn views_and_dictionaries_become_plain_text() {
    let text = [Some("x"), None, Some("longer than a view's twelve bytes")];
    let columns: [ArrayRef; 2] = [
        Arc::new(StringViewArray::from_iter(text)),
        Arc::new(DictionaryArray::<Int8Type>::from_iter(text)),
    ];
    for column in columns {
        let batch = round_trip(column, 2);
        assert_eq!(batch["a"].data_type(), &DataType::Utf8);
        assert_eq!(values(&batch, "a"), text.map(|text| text.unwrap_or("NULL")));
    }
}

#[test]
fn a_file_without_rows_still_has_columns() {
    let batch = round_trip(Arc::new(Int64Array::new_null(0)), 1);
    assert_eq!((batch.num_rows(), batch["a"].data_type()), (0, &DataType::Int64));
}

#[test]
fn a_damaged_page_is_an_error() {
    let mut bytes = parquet_bytes(Arc::new(Int64Array::from_iter_values(0..100)), 100);
    bytes[4..40].fill(0xff);
    assert_fails(read(&[("t.parquet", &bytes)], None), "t.parquet: ");
}
