//! JSON Lines, and JSON's other layouts.

use super::*;

fn json(text: &str) -> Result<Read> {
    read(&[("t.json", text.as_bytes())], &[])
}

fn column(values: &[&str]) -> Read {
    json(&String::from_iter(values.iter().map(|value| format!("{{\"a\": {value}}}\n")))).unwrap()
}

#[test]
fn every_layout_gives_the_same_rows() {
    let clean = json("{\"a\":1,\"b\":\"é\"}\n{\"a\":2,\"b\":null}\n").unwrap();
    assert_eq!([clean.values("a"), clean.values("b")], [["1", "2"], ["é", "NULL"]]);
    for text in [
        "\u{feff}{\"a\":1,\"b\":\"\\u00e9\"}\r\n\r\n{\"\\u0061\":2}",
        "{\n  \"a\": 1,\n  \"b\": \"é\"\n}\n{\"b\":null,\"a\":2}",
        "[\n{\"a\":1,\"b\":\"é\"},\n{\"a\":2}\n]\n",
    ] {
        assert_eq!(json(text).unwrap().rows, clean.rows, "{text}");
    }
}

#[test]
fn values_keep_their_digits_and_strings_stay_text() {
    for (values, type_name, expected) in [
        (["9007199254740993", "null"], "BIGINT", ["9007199254740993", "NULL"]),
        (
            ["0.12345678901234567891", "1"],
            "DECIMAL(38,20)",
            ["0.12345678901234567891", "1.00000000000000000000"],
        ),
        (["\"12\"", "\"true\""], "TEXT", ["12", "true"]),
        (["1.50", "\"x\""], "TEXT", ["1.50", "x"]),
        (["1", "\"-inf\""], "DOUBLE", ["1.0", "-inf"]),
        (["\"2024-02-29\"", "null"], "DATE", ["2024-02-29", "NULL"]),
        (["[\"x\", null, \"NA\"]", "[]"], "TEXT[]", ["[\"x\",null,\"NA\"]", "[]"]),
        (["[1]", "[2.5]"], "DOUBLE[]", ["[1.0]", "[2.5]"]),
        (["[1, \"1\"]", "null"], "TEXT", ["[1, \"1\"]", "NULL"]),
        (["[1]", "[[2]]"], "TEXT", ["[1]", "[[2]]"]),
        (["{\"b\": 1.10}", "{}"], "TEXT", ["{\"b\": 1.10}", "{}"]),
    ] {
        let load = column(&values);
        assert_eq!(load.type_of("a"), type_name, "{values:?}");
        assert_eq!(load.values("a"), expected);
    }
}

#[test]
fn numbers_in_strings_are_pointed_out() {
    column(&["\"1.5\"", "\"2\""]).assert_notes("line 1: column \"a\" has \"1.5\", so it is TEXT");
}

#[test]
fn errors_name_the_line() {
    for (text, cause) in [
        ("{\"a\":1}\n\n{\"a\":", "line 3: the row is not a JSON object: EOF"),
        ("{\"a\":1}\n7\n", "line 2: the row is not a JSON object"),
        ("{\"a\":1}\n{\"a\":null,\"a\":2}", "line 2: the object has the key \"a\" twice"),
        ("{\"a\":1}\n{\"a\":\"\"}", "line 2: column \"a\" has \"\""),
        ("{\"a\":1}\n{\"a\":\"\\ud800\"}", "line 2: "),
        ("[{\"a\":1},\n{\"a\":2}", "line 2: the array is never closed"),
        ("[{\"a\":1}]\n[{\"a\":2}]", "line 1: the row is not a JSON object"),
        (
            "{\"a\":NaN}",
            "line 1: the row is not a JSON object: expected value, near \"NaN}\"; JSON",
        ),
    ] {
        assert_fails(json(text), &format!("t.json: {cause}"));
    }
    let outcome =
        read_into(&[("t.json", b"{\"a\":[1]}\n{\"a\":[2,2.5]}")], &[], table_of("INT[]", false));
    assert_fails(outcome, "line 2: column \"a\" has type INTEGER[], which cannot hold \"[2,2.5]\"");
}

#[test]
fn a_key_in_the_last_of_many_chunks_becomes_a_column() {
    let filler = "}{\\\"],".repeat(300);
    let rows = Vec::from_iter((0..1500).map(|row| format!("{{\"n\":{row},\"s\":\"{filler}\"}}")));
    for text in [
        format!("{}\n{{\"late\":1}}", rows.join("\n")),
        format!("[{},{{\"late\":1}}]", rows.join(",")),
    ] {
        assert!(text.len() > text::CHUNK_BYTES);
        let load = json(&text).unwrap();
        assert!((0..1500).map(|row| row.to_string()).chain(["NULL".into()]).eq(load.values("n")));
        assert_eq!(load.rows["late"].null_count(), 1500);
    }
}

#[test]
fn a_file_without_rows_adds_nothing_to_a_table() {
    for text in ["", "[]"] {
        let load = read_into(&[("t.json", text.as_bytes())], &[], table_of("INT", false)).unwrap();
        assert_eq!((load.rows.num_rows(), load.names()), (0, vec!["A"]));
        assert_fails(json(text), "no column to load");
    }
}
