use arrow::datatypes::{
    DataType::{Boolean, Date32, Decimal128, Float32, Float64, Int8, Int64, Timestamp, Utf8},
    TimeUnit::{Microsecond, Nanosecond, Second},
};

use super::*;
use crate::read::tests::{assert_fails, read, values};

fn csv(text: &str) -> Result<RecordBatch> {
    read(&[("t.csv", text.as_bytes())], None)
}

fn column(rows: &[&str]) -> RecordBatch {
    csv(&format!("a\n{}", rows.join("\n"))).unwrap()
}

fn append(value: &str, data_type: DataType) -> Result<RecordBatch> {
    let table = Arc::new(Schema::new(vec![Field::new("A", data_type, true)]));
    read(&[("t.csv", format!("a\n\n{value}\n").as_bytes())], Some(table))
}

#[test]
fn a_column_gets_the_narrowest_type_in_either_order() {
    for (rows, expected) in [
        (["true", "FALSE"], Boolean),
        (["0", "-9223372036854775808"], Int64),
        (["1", "-0.5"], Float64),
        (["1e300", "NaN"], Float64),
        (["-Infinity", "inf"], Float64),
        (["2024-02-29", "0001-01-01"], Date32),
        (["2024-02-29", "9999-12-31 10:00:00"], Timestamp(Microsecond, None)),
        (["2024-02-29 10:00", "2024-02-29T10:00:00.1234567"], Timestamp(Nanosecond, None)),
        (
            ["2024-02-29T10:00:00Z", "2024-02-29 10:00:00-05:00"],
            Timestamp(Microsecond, Some("UTC".into())),
        ),
    ] {
        assert_eq!(column(&rows)["a"].data_type(), &expected, "{rows:?}");
        assert_eq!(column(&[rows[1], rows[0]])["a"].data_type(), &expected, "{rows:?}");
    }
}

#[test]
fn values_that_a_type_would_change_stay_text() {
    for rows in [
        ["1", "007"],
        ["1", "-01"],
        ["1.5", "01.5"],
        ["1", "+4915112345678"],
        ["1", "9223372036854775808"],
        ["0.5", "9007199254740993"],
        ["0.5", "12345678901234567.89"],
        ["0.5", "1e999"],
        ["1", "true"],
        ["1", "NULL"],
        ["2024-02-29", "2023-02-29"],
        ["2024-02-29 10:00:00", "2024-02-29 10:00:00+01:00"],
    ] {
        let batch = column(&rows);
        assert_eq!(batch["a"].data_type(), &Utf8, "{rows:?}");
        assert_eq!(values(&batch, "a"), rows);
    }
}

#[test]
fn the_last_row_counts_for_the_type() {
    let mut rows = vec!["1"; 2 * BATCH_FIELDS];
    rows.push("x");
    assert_eq!(values(&column(&rows), "a"), rows);
}

#[test]
fn byte_order_marks_line_endings_and_blank_lines_are_no_data() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = "\u{feff}\"a\",b\n\n1,\n\n\n,\"x\n\n\"\"y\"\",\"\n3,5\" nail";
        let batch = csv(&text.replace('\n', ending)).unwrap();
        assert_eq!(values(&batch, "a"), ["1", "NULL", "3"]);
        assert_eq!(values(&batch, "b"), ["NULL", &format!("x{ending}{ending}\"y\","), "5\" nail"]);
    }
}

#[test]
fn tabs_and_semicolons_separate_too() {
    for (name, text) in [
        ("t.tsv", "a\tb,c\n1,5\t2\n"),
        ("t.csv", "a\tb\n1,5\t2\n"),
        ("t.csv", "\"a\";\"b,c\"\n1,5;2\n"),
    ] {
        let batch = read(&[(name, text.as_bytes())], None).unwrap();
        assert_eq!(batch.num_columns(), 2, "{text}");
        assert_eq!(values(&batch, "a"), ["1,5"]);
    }
    assert_eq!(values(&csv("\"a;b\"\n1;2\n").unwrap(), "a;b"), ["1;2"]);
}

#[test]
fn a_header_alone_makes_text_columns() {
    let batch = csv(",a").unwrap();
    assert_eq!(batch.num_rows(), 0);
    assert_eq!([batch["column_1"].data_type(), batch["a"].data_type()], [&Utf8, &Utf8]);
}

#[test]
fn errors_name_the_line_that_an_editor_shows() {
    let start = b"a,b\r\n\r\n1,\"two\r\nlines\"\r\n".as_slice();
    for (rest, cause) in [
        (b"1\n".as_slice(), "the number of fields"),
        (b"1,2,3", "the number of fields"),
        (b"1,\"open\n2,x\n", "a quote is never closed"),
        (b"1,\"stray\n2,\"x\"\n", "a quoted field goes on"),
        (b"1,caf\xe9\n", "the text is not UTF-8"),
    ] {
        let outcome = read(&[("t.csv", &[start, rest].concat())], None);
        assert_fails(outcome, &format!("t.csv: line 5: {cause}"));
    }
    assert_fails(csv("\n"), "t.csv: the file is empty");
    assert_fails(csv("a,A\n"), "t.csv: line 1: two columns are named \"A\"");
}

#[test]
fn an_append_parses_by_the_types_of_the_table() {
    for (value, data_type, expected) in [
        ("1.50", Utf8, "1.50"),
        ("7", Float64, "7.0"),
        ("1.500", Decimal128(5, 2), "1.50"),
        ("2024-02-29", Timestamp(Second, None), "2024-02-29T00:00:00"),
    ] {
        let batch = append(value, data_type.clone()).unwrap();
        assert_eq!(batch["a"].data_type(), &data_type);
        assert_eq!(values(&batch, "a"), [expected]);
    }
}

#[test]
fn an_append_refuses_what_the_table_cannot_hold() {
    for (value, data_type) in [
        ("x", Int64),
        ("1.5", Int64),
        ("007", Int64),
        ("128", Int8),
        ("9007199254740993", Float64),
        ("1e50", Float32),
        ("1.234", Decimal128(5, 2)),
        ("1e-3", Decimal128(5, 2)),
        ("1234", Decimal128(5, 2)),
        ("2024-02-29 10:00:00", Date32),
        ("2024-02-29 10:00:00.5", Timestamp(Second, None)),
        ("2024-02-29 10:00:00+01:00", Timestamp(Second, None)),
    ] {
        assert_fails(append(value, data_type), "t.csv: line 3: column \"a\"");
    }
}
