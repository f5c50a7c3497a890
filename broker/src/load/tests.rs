use std::sync::Arc;

use arrow::{
    array::*,
    datatypes::{DataType, DataType::*, Field, Int8Type, Schema, TimeUnit},
};
use tamis_common::ipc;
use tamis_proto::v1::LoadOptions;

use super::{columns, layout::Layout, pieces::Piece};

fn schema_of(names: &[&str]) -> Schema {
    Schema::new(names.iter().map(|name| Field::new(*name, Int32, true)).collect::<Vec<_>>())
}

fn converts(values: impl Array + 'static, to: DataType) -> bool {
    let (values, column) = (Arc::new(values) as ArrayRef, Field::new("c", to, true));
    match columns::convert(&values, &column) {
        Ok(converted) => {
            assert_eq!(converted.data_type(), column.data_type());
            assert_eq!(converted.logical_null_count(), values.logical_null_count());
            true
        }
        Err(error) => {
            assert!(error.to_string().starts_with("column c has type"), "{error}");
            false
        }
    }
}

#[test]
fn a_value_is_converted_only_if_it_stays_the_same() {
    let cents = |value| Decimal128Array::from(vec![value]).with_precision_and_scale(5, 2).unwrap();
    let millis = |value| TimestampMillisecondArray::from(vec![value]);
    let seconds = |zone: Option<&str>| Timestamp(TimeUnit::Second, zone.map(Into::into));
    assert!(converts(Int64Array::from(vec![Some(-128), None]), Int8));
    assert!(converts(Int64Array::from(vec![1 << 53]), Float64));
    assert!(converts(Float64Array::from(vec![0.5, f64::NAN]), Float32));
    assert!(converts(cents(300), Int32));
    assert!(converts(millis(2000), seconds(None)));
    assert!(converts(millis(2000).with_timezone("+02:00"), seconds(Some("UTC"))));
    assert!(converts(StringViewArray::from(vec!["a"]), Utf8));
    assert!(converts(StringArray::from(vec![None::<&str>]), Int64));
    assert!(converts(NullArray::new(2), Date32));

    assert!(!converts(Int64Array::from(vec![128]), Int8));
    assert!(!converts(Int64Array::from(vec![-1]), UInt64));
    assert!(!converts(Int64Array::from(vec![(1 << 53) + 1]), Float64));
    assert!(!converts(Int64Array::from(vec![i64::MAX]), Float64));
    assert!(!converts(Float64Array::from(vec![0.1]), Float32));
    assert!(!converts(cents(301), Decimal128(10, 1)));
    assert!(!converts(cents(100_000), Decimal128(5, 2)));
    assert!(!converts(millis(2001), seconds(None)));
    assert!(!converts(millis(2000), seconds(Some("UTC"))));
    assert!(!converts(StringArray::from(vec!["1"]), Int64));
    assert!(!converts(Int64Array::from(vec![1]), Boolean));
}

#[test]
fn columns_match_by_name_and_exact_case_wins() {
    let order = |sent, table| columns::matching(&schema_of(sent), &schema_of(table));
    assert_eq!(order(&["b", "ID", "a"], &["a", "b", "id"]).unwrap(), [2, 0, 1]);
    assert_eq!(order(&["AB", "ab"], &["ab", "Ab"]).unwrap(), [1, 0]);
    for (sent, mention) in [
        (&["a"][..], "lacks column b"),
        (&["a", "b", "c"], "no column named c"),
        (&["a", "A", "b"], "no column named A"),
        (&["a", "b", "a"], "two columns named a"),
    ] {
        let error = order(sent, &["a", "b"]).unwrap_err().to_string();
        assert!(error.contains(mention), "{error}");
    }
}

#[test]
fn a_dictionary_of_long_texts_is_unpacked_a_little_at_a_time() {
    let (text, keys) = ("x".repeat(500_000), Int8Array::from(vec![0; 50_000]));
    let values = DictionaryArray::<Int8Type>::new(keys, Arc::new(StringArray::from(vec![&*text])));
    let batch = RecordBatch::try_from_iter([("s", Arc::new(values) as ArrayRef)]).unwrap();
    let piece = Piece::first_of(&batch, columns::table_schema(&batch.schema()).unwrap()).unwrap();
    assert!((2..=4).contains(&piece.rows), "{}", piece.rows);
    let sent = ipc::decode(piece.message).unwrap();
    let expected = StringArray::from(vec![&*text; piece.rows]);
    assert!(*sent[0].column(0).as_string::<i32>() == expected);
}

#[test]
fn files_are_whole_blocks_and_grow_with_the_table() {
    let layout = |segment_rows, file_rows| {
        Layout::new(&LoadOptions { segment_rows, file_rows, ..LoadOptions::default() }).unwrap()
    };
    let sizes = |layout: Layout| {
        [0, 2_000_000, u64::MAX].map(|rows| layout.shape_after(rows)).map(|s| (s.rows, s.file_rows))
    };
    assert_eq!(sizes(layout(0, 0)).map(|size| size.1), [1 << 16, 3 << 16, 1 << 20]);
    assert_eq!(sizes(layout(1000, 0)).map(|size| size.1), [64_000, 192_000, 1_024_000]);
    assert_eq!(sizes(layout(0, 5_000_000)), [(5_000_000, 5_000_000); 3]);
    assert_eq!(sizes(layout(0, 2)), [(2, 2), (512, 2), (512, 2)]);
}
