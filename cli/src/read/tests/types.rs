//! Which type text gets, and what each type takes.

use super::*;

fn text(values: &[&str]) -> Vec<u8> {
    format!("a\n\"{}\"\n", values.join("\"\n\"")).into()
}

fn column(values: &[&str], flags: &[&str]) -> Result<Read> {
    read(&[("t.csv", &text(values))], flags)
}

fn append(value: &str, type_name: &str, is_fixed: bool) -> Result<Read> {
    read_into(&[("t.csv", &text(&[value]))], &[], table_of(type_name, is_fixed))
}

#[test]
fn a_column_gets_the_narrowest_type_in_either_order() {
    for (values, expected) in [
        (["true", "FALSE"], "BOOLEAN"),
        (["0", "-9223372036854775808"], "BIGINT"),
        (["0", "18446744073709551615"], "BIGINT UNSIGNED"),
        (["-1", "18446744073709551615"], "DECIMAL(38,0)"),
        (["1", "-0.5"], "DOUBLE"),
        (["0.30000000000000004", "1e300"], "DOUBLE"),
        (["1.000000000000000056e-01", "NaN"], "DOUBLE"),
        (["0.5", "9007199254740993"], "DECIMAL(38,1)"),
        (["0.5", "12345678901234567.89"], "DECIMAL(38,2)"),
        (["2024-02-29", "0001-01-01"], "DATE"),
        (["2024-02-29", "9999-12-31 10:00:00"], "TIMESTAMP"),
        (["2024-02-29T10:00:00Z", "2024-02-29 10:00:00-05:00"], "TIMESTAMPTZ"),
    ] {
        assert_eq!(column(&values, &[]).unwrap().type_of("a"), expected, "{values:?}");
        assert_eq!(column(&[values[1], values[0]], &[]).unwrap().type_of("a"), expected);
    }
    let fine = column(&["2024-02-29 10:00", "2024-02-29T10:00:00.1234567"], &[]).unwrap();
    assert_eq!(fine.values("a"), ["2024-02-29T10:00:00", "2024-02-29T10:00:00.123456700"]);
}

#[test]
fn values_that_a_type_would_change_stay_text() {
    for values in [
        ["1", "007"],
        ["1.5", "01.5"],
        ["1", "+4915112345678"],
        ["1", "1234567890123456789012345678901234567891"],
        ["0.5", "1e999"],
        ["0.5", "1e-999"],
        ["1", "true"],
        ["$5", "12%"],
        ["1.2.10", "1.2.11"],
        ["2024-02-29", "2023-02-29"],
        ["2016-12-31 23:59:59", "2016-12-31 23:59:60"],
        ["2024-02-29 10:00:00", "2024-02-29 10:00:00+01:00"],
        ["13/01/2024", "01/13/2024"],
    ] {
        let load = column(&values, &[]).unwrap();
        assert_eq!(load.type_of("a"), "TEXT", "{values:?}");
        assert_eq!(load.values("a"), values);
    }
}

#[test]
fn a_marker_is_null_only_where_a_flag_says_so() {
    let file = [("t.csv", b"land,n\nNA,1\nZA,NA\n".as_slice())];
    assert_fails(
        read(&file, &[]),
        "t.csv: line 3: column \"n\" has \"NA\" among values of type BIGINT",
    );
    let load = read(&file, &["--null-in", "n=NA"]).unwrap();
    assert_eq!([load.values("land"), load.values("n")], [["NA", "ZA"], ["1", "NULL"]]);
    load.assert_notes("line 2: column \"land\" has \"NA\", which is kept");
    assert_eq!(read(&file, &["--null", "NA"]).unwrap().values("land"), ["NULL", "ZA"]);
    assert_eq!(read(&file, &["--type", "n=TEXT"]).unwrap().values("n"), ["1", "NA"]);
}

#[test]
fn dates_are_read_in_the_one_spelling_that_fits_all_rows() {
    for values in [
        ["01/02/2024", "13/02/2024"],
        ["2/1/2024", "2/13/2024"],
        ["01.02.2024", "2024-02-13"],
        ["2024/02/01", "2024/2/13"],
        ["1 Feb 2024", "13 February 2024"],
        ["01-FEB-2024", "13-Feb-2024"],
        ["Feb 1, 2024", "February 13, 2024"],
    ] {
        assert_eq!(
            column(&values, &[]).unwrap().values("a"),
            ["2024-02-01", "2024-02-13"],
            "{values:?}"
        );
    }
    let times = column(&["2/13/2024 1:05 PM", "2/1/2024 13:05:07"], &[]).unwrap();
    assert_eq!(times.values("a"), ["2024-02-13T13:05:00", "2024-02-01T13:05:07"]);
}

#[test]
fn a_value_with_two_readings_needs_a_flag() {
    for (value, advice, flag, setting, expected) in [
        ("01/02/2024", "--date-format %d/%m/%Y or", "--date-format", "%m/%d/%Y", "2024-01-02"),
        ("13/02/24", "without a century", "--date-format", "%d/%m/%y", "2024-02-13"),
        ("1,234", "--decimal-mark", "--decimal-mark", "point", "1234"),
        ("1,234", "--decimal-mark", "--decimal-mark", "comma", "1.234"),
        ("-1.234,5", "--decimal-mark", "--decimal-mark", "comma", "-1234.5"),
    ] {
        assert_fails(column(&[value], &[]), &format!("line 2: column \"a\" has \"{value}\""));
        assert_fails(column(&[value], &[]), advice);
        assert_eq!(column(&[value], &[flag, setting]).unwrap().values("a"), [expected]);
    }
    assert_fails(read(&[("t.csv", b"a;b\n1.234;x\n")], &[]), "--decimal-mark");
    assert_fails(append("01/02/2024", "DATE", false), "no row tells day from month");
}

#[test]
fn a_declared_type_reads_codes_and_counts_of_seconds() {
    assert_eq!(column(&["007"], &["--type", "a=INT"]).unwrap().values("a"), ["7"]);
    let flags = ["--type", "a=TIMESTAMPTZ", "--date-format", "%s"];
    assert_eq!(column(&["86400"], &flags).unwrap().values("a"), ["1970-01-02T00:00:00Z"]);
}

#[test]
fn an_append_parses_by_the_types_of_the_table() {
    for (value, type_name, expected) in [
        ("1.50", "TEXT", "1.50"),
        ("7", "DOUBLE", "7.0"),
        ("7.0", "TINYINT", "7"),
        ("0.1", "REAL", "0.1"),
        ("Yes", "BOOLEAN", "true"),
        ("1.500", "DECIMAL(5,2)", "1.50"),
        ("2024-02-29", "TIMESTAMP(0)", "2024-02-29T00:00:00"),
        ("1:05 PM", "TIME", "13:05:00"),
        ("-PT1.5S", "INTERVAL", "-PT1.5S"),
        ("P1DT1H1M1S", "INTERVAL", "PT90061S"),
        ("P0D", "INTERVAL", "P0D"),
        ("\\x00fF", "BYTEA", "00ff"),
        ("[1, null]", "SMALLINT[]", "[1,null]"),
    ] {
        let load = append(value, type_name, false).unwrap();
        assert_eq!(load.rows["a"].data_type(), &tamis_broker::parse_type(type_name).unwrap());
        assert_eq!(load.values("a"), [expected]);
    }
    assert_eq!(append("128", "TINYINT", false).unwrap().type_of("a"), "BIGINT");
}

#[test]
fn an_append_refuses_what_the_table_cannot_hold() {
    for (value, type_name) in [
        ("x", "BIGINT"),
        ("NA", "BIGINT"),
        ("1.5", "BIGINT"),
        ("007", "BIGINT"),
        ("128", "TINYINT"),
        ("9007199254740993", "DOUBLE"),
        ("0.12345678901234567891", "DOUBLE"),
        ("1e50", "REAL"),
        ("0.123456789", "REAL"),
        ("1.234", "DECIMAL(5,2)"),
        ("1e-3", "DECIMAL(5,2)"),
        ("1234", "DECIMAL(5,2)"),
        ("2024-02-29 10:00:00", "DATE"),
        ("2024-02-29 10:00:00.5", "TIMESTAMP(0)"),
        ("9999-12-31", "TIMESTAMP(9)"),
        ("2024-02-29 10:00:00+01:00", "TIMESTAMP"),
        ("abc", "BYTEA"),
        ("P1M", "INTERVAL"),
        ("PT", "INTERVAL"),
    ] {
        assert_fails(append(value, type_name, true), "t.csv: line 2: column \"a\"");
    }
}

#[test]
fn an_append_reads_a_code_as_a_number_only_if_told_to() {
    for (value, type_name, number) in
        [("+4930123", "BIGINT", "4930123"), ("12E3", "BIGINT", "12000"), ("+49", "DOUBLE", "49.0")]
    {
        let flag = format!("a={type_name}");
        assert_fails(append(value, type_name, false), &format!("--type {flag} reads it"));
        assert_eq!(column(&[value], &["--type", &flag]).unwrap().values("a"), [number]);
    }
    let json = read_into(&[("t.json", br#"{"a":12E3}"#)], &[], table_of("BIGINT", false));
    assert_eq!(json.unwrap().values("a"), ["12000"]);
    assert_fails(append("19.90", "BIGINT", false), "into a new table");
}

#[test]
fn three_places_among_integers_may_be_thousands() {
    for file in [("t.tsv", b"a\tb\n12.000\tx\n".as_slice()), ("t.csv", b"a,b\n12.000,x\n")] {
        let append = |flags| read_into(&[file], flags, table_of("BIGINT", false));
        assert_fails(append(&[]), "--decimal-mark");
        assert_eq!(append(&["--decimal-mark", "comma"]).unwrap().values("a"), ["12000"]);
        assert_eq!(append(&["--decimal-mark", "point"]).unwrap().values("a"), ["12"]);
        assert_eq!(read(&[file], &[]).unwrap().values("a"), ["12.0"]);
    }
}
