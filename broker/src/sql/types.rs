//! Types as SQL spells them.

use arrow::datatypes::{
    DataType::{self, *},
    Decimal128Type, TimeUnit, validate_decimal_precision_and_scale,
};
use tamis_common::{Error, Result};

/// Enough for every BIGINT and BIGINT UNSIGNED.
pub const INTEGER_DIGITS: u8 = 20;
/// The digits of a fraction of a second that a timestamp literal keeps unless it has more.
pub const MICROSECOND_DIGITS: usize = 6;

/// Nanoseconds reach only the years 1677 to 2262, so a literal gets them only if it must.
pub fn needs_nanoseconds(timestamp: &str) -> bool {
    let fraction = timestamp.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).count() > MICROSECOND_DIGITS
}

/// A type that a table can store, as [`type_name`] spells it or by a common synonym, in any case.
/// A timestamp has microseconds, unless it is given digits as in `TIMESTAMP(3)`.
pub fn parse_type(text: &str) -> Result<DataType> {
    let name = text.trim().to_ascii_uppercase();
    let parsed = match name.strip_suffix("[]") {
        Some(item) => scalar_type(item).map(|item| DataType::new_list(item, true)),
        None => scalar_type(&name),
    };
    parsed.ok_or_else(|| {
        Error::Invalid(format!(
            "there is no column type {text:?}: use BOOLEAN; TINYINT, SMALLINT, INTEGER or BIGINT, \
             each also UNSIGNED; REAL, DOUBLE or DECIMAL(p,s) with up to 38 digits; DATE, \
             TIME, INTERVAL, TIMESTAMP or TIMESTAMPTZ; TEXT or BYTEA; or a list such as TEXT[]"
        ))
    })
}

fn scalar_type(text: &str) -> Option<DataType> {
    let (name, numbers) = match text.split_once('(') {
        Some((name, rest)) => {
            let numbers = rest.trim_end().strip_suffix(')')?.split(',');
            (name, numbers.map(|number| number.trim().parse().ok()).collect::<Option<Vec<i8>>>()?)
        }
        None => (text, Vec::new()),
    };
    let decimal = |digits: i8, scale| {
        let digits = digits.try_into().ok()?;
        validate_decimal_precision_and_scale::<Decimal128Type>(digits, scale).ok()?;
        Some(Decimal128(digits, scale))
    };
    let unit = || match numbers[..] {
        [0] => Some(TimeUnit::Second),
        [3] => Some(TimeUnit::Millisecond),
        [] | [6] => Some(TimeUnit::Microsecond),
        [9] => Some(TimeUnit::Nanosecond),
        _ => None,
    };
    Some(match (&*name.split_whitespace().collect::<Vec<_>>().join(" "), &numbers[..]) {
        ("BOOLEAN" | "BOOL", []) => Boolean,
        ("TINYINT", []) => Int8,
        ("SMALLINT", []) => Int16,
        ("INTEGER" | "INT", []) => Int32,
        ("BIGINT", []) => Int64,
        ("TINYINT UNSIGNED", []) => UInt8,
        ("SMALLINT UNSIGNED", []) => UInt16,
        ("INTEGER UNSIGNED" | "INT UNSIGNED", []) => UInt32,
        ("BIGINT UNSIGNED", []) => UInt64,
        ("REAL", []) => Float32,
        ("DOUBLE" | "DOUBLE PRECISION" | "FLOAT", []) => Float64,
        ("DECIMAL" | "NUMERIC", &[digits]) => decimal(digits, 0)?,
        ("DECIMAL" | "NUMERIC", &[digits, scale]) => decimal(digits, scale)?,
        ("DATE", []) => Date32,
        ("TIME", []) => Time64(TimeUnit::Microsecond),
        ("INTERVAL", []) => Duration(TimeUnit::Microsecond),
        ("TIMESTAMP", _) => Timestamp(unit()?, None),
        ("TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE", _) => Timestamp(unit()?, Some("UTC".into())),
        ("TEXT" | "VARCHAR" | "STRING", []) => Utf8,
        ("BYTEA" | "BLOB", []) => Binary,
        _ => return None,
    })
}

pub fn type_name(data_type: &DataType) -> String {
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INTEGER UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float16 | Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "TEXT",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Duration(_) | Interval(_) => "INTERVAL",
        Struct(_) => "STRUCT",
        Map(..) => "MAP",
        Union(..) => "UNION",
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            return format!("DECIMAL({digits},{scale})");
        }
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => {
            return format!("{}[]", type_name(item.data_type()));
        }
        Dictionary(_, values) => return type_name(values),
        RunEndEncoded(_, values) => return type_name(values.data_type()),
    };
    name.to_owned()
}

#[cfg(test)]
mod tests {
    use super::{parse_type, type_name};

    #[test]
    fn names_of_stored_types_read_back() {
        let names = "BOOLEAN;TINYINT;SMALLINT;INTEGER;BIGINT;TINYINT UNSIGNED;SMALLINT UNSIGNED;\
            INTEGER UNSIGNED;BIGINT UNSIGNED;REAL;DOUBLE;DECIMAL(38,4);DATE;TIMESTAMP;TIMESTAMPTZ;\
            TIME;INTERVAL;TEXT;BYTEA";
        for name in names.split(';').flat_map(|name| [name.to_owned(), format!("{name}[]")]) {
            assert_eq!(type_name(&parse_type(&name.to_lowercase()).unwrap()), name);
        }
        assert_eq!(type_name(&parse_type(" numeric ( 5 , 2 ) ").unwrap()), "DECIMAL(5,2)");
    }

    #[test]
    fn other_types_are_refused() {
        for name in ["", "TEXT[][]", "DECIMAL", "DECIMAL(39,0)", "DECIMAL(2,3)", "TIMESTAMP(4)"] {
            assert!(parse_type(name).is_err(), "{name}");
        }
    }
}
