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
        ("{}", "object"),
        ("[18446744073709551616]", "64 bits"),
    ] {
        assert!(parse_param(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}
