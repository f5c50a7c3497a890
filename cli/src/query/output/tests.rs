use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array, ListArray, StringArray},
    datatypes::Int32Type,
    ipc::reader::StreamReader,
};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::*;

fn sample() -> RecordBatch {
    let lists = [Some([Some(1), None]), None];
    let columns: [(_, ArrayRef); 3] = [
        ("s\r", Arc::new(StringArray::from(vec![Some("\u{1b}[2J\nb"), None]))),
        ("f", Arc::new(Float64Array::from(vec![0.5, f64::INFINITY]))),
        ("l", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Writes each row as a batch of its own, after an empty one.
fn written(format: Format, batch: &RecordBatch) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut output = Output::new(format, &mut bytes);
    output.write(&batch.slice(0, 0)).unwrap();
    (0..batch.num_rows()).for_each(|row| output.write(&batch.slice(row, 1)).unwrap());
    output.finish().unwrap();
    bytes
}

fn text(format: Format, batch: &RecordBatch) -> String {
    String::from_utf8(written(format, batch)).unwrap()
}

#[test]
fn a_table_shows_null_and_escapes_control_characters() {
    let expected = r"+-----------+-----+-----------+
| s\r       | f   | l         |
+-----------+-----+-----------+
| \u{1b}[2J | 0.5 | [1, NULL] |
| b         |     |           |
| NULL      | inf | NULL      |
+-----------+-----+-----------+
";
    assert_eq!(text(Format::Table, &sample()), expected);
}

#[test]
fn csv_has_one_header_and_keeps_text_as_it_is() {
    let expected = "\"s\r\",f,l\n\"\u{1b}[2J\nb\",0.5,\"[1,null]\"\n,inf,\n";
    assert_eq!(text(Format::Csv, &sample()), expected);
}

#[test]
fn json_has_null_for_null_only() {
    let expected =
        r#"[{"s\r":"\u001b[2J\nb","f":0.5,"l":[1,null]},{"s\r":null,"f":"inf","l":null}]"#;
    assert_eq!(text(Format::Json, &sample()).trim_end(), expected);
    assert_eq!(text(Format::Json, &sample().slice(0, 0)), "[]\n");
}

#[test]
fn binary_formats_read_back() {
    let parquet = Bytes::from(written(Format::Parquet, &sample()));
    let mut reader = ParquetRecordBatchReader::try_new(parquet, 10).unwrap();
    assert_eq!(reader.next().unwrap().unwrap(), sample());

    let arrow = written(Format::Arrow, &sample());
    let reader = StreamReader::try_new(arrow.as_slice(), None).unwrap();
    assert_eq!(reader.last().unwrap().unwrap(), sample().slice(1, 1));
}
