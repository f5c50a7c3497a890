use std::time::SystemTime;

use arrow::{datatypes::DataType, util::display::array_value_to_string};
use tamis_proto::v1::{Value, ValueList, value::Kind};

use super::Shaped;

fn shape(sql: &str, params: &[Value]) -> Shaped {
    Shaped::new(sql, params, SystemTime::now()).unwrap()
}

/// The text without its spaces, and the values of each slot.
fn summary(sql: &str, params: &[Value]) -> (String, Vec<String>) {
    let shaped = shape(sql, params);
    let slots = shaped.values.iter().map(|values| {
        let texts = (0..values.len()).map(|row| array_value_to_string(values, row).unwrap());
        texts.collect::<Vec<_>>().join("|")
    });
    (shaped.shape.text.replace(' ', ""), slots.collect())
}

fn int(value: i64) -> Value {
    Value { kind: Some(Kind::Int(value)) }
}

#[test]
fn constants_of_where_become_slots() {
    let cases: [(&str, &str, &[&str]); 14] = [
        ("a < 0.06 + 0.01 AND a < 6 + 1", "a<0.06+0.01ANDa<$1+1", &["6"]),
        ("'x' = ANY(a) OR array_has(t.a, 2)", "$1=ANY(a)ORarray_has(t.a,$2)", &["x", "2"]),
        (
            "a && ARRAY[1, -2] OR list_has_any(a, [3])",
            "a&&$1ORlist_has_any(a,$2)",
            &["[1, -2]", "[3]"],
        ),
        ("a @> ARRAY['x', 'y']", "a@>ARRAY[$1,$2]", &["x", "y"]),
        ("a && ARRAY[1, b] AND a[1] = f(a, 2)", "a&&ARRAY[1,b]ANDa[1]=f(a,2)", &[]),
        ("a = 1 AND b<>-2.5 OR 'it''s' < c", "a=$1ANDb<>$2OR$3<c", &["1", "-2.5", "it's"]),
        ("a BETWEEN 1 AND 2", "aBETWEEN$1AND$2", &["1", "2"]),
        ("a NOT IN (1, -2, NULL)", "aNOTIN($1)", &["1|-2|"]),
        ("a IN (1, b)", "aIN(1,b)", &[]),
        ("1 = 1 AND a - 1 = 1", "1=1ANDa-1=$1", &["1"]),
        ("a = -1::INT AND a = 0x1F", "a=-1::INTANDa=0x1F", &[]),
        (
            "d > DATE '2025-01-31' + INTERVAL '1' DAY",
            "d>CAST($1ASDATE)+INTERVAL'1'DAY",
            &["2025-01-31"],
        ),
        ("\"a = 1\" = 2 /* b = 3 */ -- c = 4", "\"a=1\"=$1/*b=3*/--c=4", &["2"]),
        (
            "a IN (SELECT b = 1 FROM u WHERE c = 2) AND d = 3",
            "aIN(SELECTb=1FROMuWHEREc=$1)ANDd=$2",
            &["2", "3"],
        ),
    ];
    for (condition, text, slots) in cases {
        let (found_text, found_slots) = summary(&format!("SELECT * FROM t WHERE {condition}"), &[]);
        assert_eq!(found_text, format!("SELECT*FROMtWHERE{text}"));
        assert_eq!(found_slots, slots, "{condition}");
    }
}

#[test]
fn other_constants_stay() {
    for sql in [
        "SELECT a = 1, COUNT(*) FILTER (WHERE b = 2) FROM t WHERE c GROUP BY a = 1 HAVING d = 3",
        r"SELECT * FROM t WHERE a = 1 AND b = E'\' = 2'",
        "SELECT * FROM t WHERE a = 1 AND b = $$ = 2 $$",
        "SELECT * FROM t WHERE a /* /* */ = 1 */",
    ] {
        assert_eq!(shape(sql, &[]).shape.text, sql);
    }
}

#[test]
fn lists_of_any_length_have_one_shape() {
    let of = |list: &str| shape(&format!("SELECT * FROM t WHERE a IN ({list})"), &[]).shape;
    assert_eq!(of("1"), of("2, 3, -4"));
    let type_of = |list: &str| of(list).slots[0].data_type.clone();
    assert_eq!(type_of("-9223372036854775808, 9223372036854775807"), DataType::Int64);
    assert_eq!(type_of("1, 9223372036854775808"), DataType::UInt64);
    assert_eq!(type_of("-1, 9223372036854775808"), DataType::Decimal128(20, 0));
    assert_eq!(type_of("1, 1e3"), DataType::Float64);
}

#[test]
fn only_parameters_outside_where_are_part_of_the_shape() {
    let sql = "SELECT * FROM t WHERE a = $1 AND b = ANY($2) LIMIT $3";
    let list = |values| Value { kind: Some(Kind::List(ValueList { values })) };
    let params = [int(1), list(vec![int(2), int(3)]), int(10)];
    let (text, slots) = summary(sql, &params);
    assert_eq!(text, "SELECT*FROMtWHEREa=$4ANDbIN($5)LIMIT$3");
    assert_eq!(slots, ["1", "2|3"]);
    let first = shape(sql, &params).shape;
    assert_eq!(first, shape(sql, &[int(7), list(vec![int(8)]), int(10)]).shape);
    assert_ne!(first, shape(sql, &[int(1), list(vec![int(2)]), int(11)]).shape);
    assert!(Shaped::new(sql, &params[..2], SystemTime::now()).is_err());
}
