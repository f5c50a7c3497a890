use super::*;

fn list(kinds: impl IntoIterator<Item = Kind>) -> Kind {
    let values = kinds.into_iter().map(|kind| Value { kind: Some(kind) }).collect();
    Kind::List(ValueList { values })
}

#[test]
fn values_keep_their_type_and_every_digit() {
    for (text, expected) in [
        ("null", Kind::Null(true)),
        ("false", Kind::Bool(false)),
        ("-9007199254740993", Kind::Int(-9_007_199_254_740_993)),
        ("18446744073709551615", Kind::Uint(u64::MAX)),
        ("\"007\"", Kind::Text("007".into())),
        ("[]", list([])),
        ("[\"a,b\", null]", list([Kind::Text("a,b".into()), Kind::Null(true)])),
        (" [1, 0.9999999999999999] ", list([Kind::Int(1), Kind::Float(1.0_f64.next_down())])),
    ] {
        assert_eq!(parse_param(text).unwrap().kind, Some(expected), "{text}");
    }
}

#[test]
fn what_is_no_sql_value_is_refused() {
    for (text, cause) in [
        ("word", "double quotes"),
        ("[[1]]", "hold a list"),
        ("1e999", "64 bits"),
        ("1e-999", "64 bits"),
        ("12345678901234567.89", "pass it as text and cast it"),
        ("9007199254740993.0", "64 bits"),
        ("[0.1000000000000000000001]", "64 bits"),
        ("{}", "object"),
        ("[18446744073709551616]", "64 bits"),
    ] {
        assert!(parse_param(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn ordinary_floats_pass() {
    let short = ["-0.0", "0e5", "19.90000000000000000000", "1E23", "5e-324"];
    let long = ["0.30000000000000004", "3.1415926535897932", "1.7976931348623157e308"];
    for text in short.into_iter().chain(long).chain(["1.000000000000000056e-01"]) {
        assert_eq!(parse_param(text).unwrap().kind, Some(Kind::Float(text.parse().unwrap())));
    }
}
