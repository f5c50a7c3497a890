//! One column of every type. Values are kept as text, which gives both arrays and SQL literals.

use arrow::{
    array::{ArrayRef, StringArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, TimeUnit},
    temporal_conversions::{date32_to_datetime, timestamp_ms_to_datetime},
};
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};

/// Ordinary values are made from a rank below this.
const RANKS: i64 = 1000;

pub struct Column {
    pub name: &'static str,
    pub data_type: DataType,
    /// Whether sums of it are exact and in range, in whatever order they are taken.
    pub summable: bool,
    extremes: &'static [&'static str],
    values: Vec<Option<String>>,
}

pub fn random_columns(rng: &mut StdRng, rows: usize) -> Vec<Column> {
    use DataType::*;
    const WIDE: &str = "9999999999999999999999999999999999.9999";
    let zoned = Timestamp(TimeUnit::Millisecond, Some("+00:00".into()));
    let kinds: [(_, _, _, &[&str]); 21] = [
        ("flag", Boolean, false, &[]),
        ("i8", Int8, true, &["-128", "127"]),
        ("i16", Int16, true, &["-32768", "32767"]),
        ("i32", Int32, true, &["-2147483648", "2147483647"]),
        ("i64", Int64, true, &[]),
        (
            "huge",
            Int64,
            false,
            &["-9223372036854775808", "9223372036854775807", "9007199254740993"],
        ),
        ("u8", UInt8, true, &["0", "255"]),
        ("u16", UInt16, true, &["0", "65535"]),
        ("u32", UInt32, true, &["0", "4294967295"]),
        ("u64", UInt64, false, &["0", "9223372036854775808", "18446744073709551615"]),
        ("f32", Float32, true, &["-0.0"]),
        ("f64", Float64, true, &["-0.0"]),
        ("wild32", Float32, false, &["NaN", "inf", "-inf", "-0.0", "0.0", "0.1", "3e38"]),
        ("wild64", Float64, false, &["NaN", "inf", "-inf", "-0.0", "0.0", "0.1", "-1e308"]),
        ("price", Decimal128(12, 2), true, &["-9999999999.99", "9999999999.99", "0.01"]),
        ("wide", Decimal128(38, 4), false, &[WIDE, "-18446744073709551616.0001"]),
        (
            "word",
            Utf8,
            false,
            &["", " ", "é", "\u{10ffff}", "a%b_c", "it's", "zzzzzzzzzzzzzzzzzzzz"],
        ),
        ("blob", Binary, false, &["", "\0", "a\0", "\u{10ffff}"]),
        ("dt", Date32, false, &["1700-01-01", "1970-01-01", "2200-12-31"]),
        ("ts", Timestamp(TimeUnit::Microsecond, None), false, &["1969-12-31T23:59:59.999999"]),
        ("tz", zoned, false, &["1900-01-01T00:00:00", "2200-01-01T00:00:00.001"]),
    ];
    let ids = (0..rows).map(|row| Some(row.to_string())).collect();
    let id = Column { name: "id", data_type: Int64, summable: true, extremes: &[], values: ids };
    let others = kinds.into_iter().map(|(name, data_type, summable, extremes)| {
        let mut column = Column { name, data_type, summable, extremes, values: Vec::new() };
        column.fill(rng, rows);
        column
    });
    [id].into_iter().chain(others).collect()
}

impl Column {
    pub fn array(&self) -> ArrayRef {
        let text: StringArray = self.values.iter().map(Option::as_deref).collect();
        let strict = CastOptions { safe: false, ..Default::default() };
        cast_with_options(&text, &self.data_type, &strict).unwrap()
    }

    /// A value of the column's type: usually one that it holds, else any.
    pub fn sample(&self, rng: &mut StdRng) -> String {
        let chosen = match rng.random_range(0..10) {
            0 => self.extremes.choose(rng).map(ToString::to_string),
            1 | 2 => None,
            _ => self.values.choose(rng).cloned().flatten(),
        };
        chosen.unwrap_or_else(|| self.spell(rng.random_range(0..RANKS)))
    }

    fn fill(&mut self, rng: &mut StdRng, rows: usize) {
        let ranks = random_ranks(rng, rows);
        let extreme_share = *[0.0, 0.02, 0.3].choose(rng).unwrap();
        let null_share = *[0.0, 0.0, 0.0, 0.0, 0.05, 0.05, 0.3, 0.3, 0.9, 1.0].choose(rng).unwrap();
        // A long stretch of NULLs makes whole segments of them.
        let gap_start = rng.random_range(0..rows * 4);
        let gap = gap_start..gap_start + rows / 3;
        let value = |(row, rank)| {
            if gap.contains(&row) || rng.random_bool(null_share) {
                return None;
            }
            let extreme = self.extremes.choose(rng).filter(|_| rng.random_bool(extreme_share));
            Some(extreme.map_or_else(|| self.spell(rank), ToString::to_string))
        };
        self.values = ranks.into_iter().enumerate().map(value).collect();
    }

    /// Values grow with their rank, so that sorted ranks give a sorted column.
    fn spell(&self, rank: i64) -> String {
        let signed = rank - RANKS / 2;
        match self.data_type {
            DataType::Boolean => (signed >= 0).to_string(),
            DataType::Int8 => (signed / 4).to_string(),
            DataType::UInt8 => (rank / 4).to_string(),
            DataType::Int16 | DataType::Int32 => (signed * 3).to_string(),
            DataType::UInt16 | DataType::UInt32 => (rank * 3).to_string(),
            DataType::Int64 => (signed * 10_000_000_019).to_string(),
            DataType::UInt64 => (rank * 10_000_000_019).to_string(),
            DataType::Date32 => date32_to_datetime(signed as i32).unwrap().date().to_string(),
            DataType::Timestamp(..) => {
                const SIX_HOURS_MS: i64 = 6 * 3_600_000;
                format!("{:?}", timestamp_ms_to_datetime(signed * SIX_HOURS_MS).unwrap())
            }
            DataType::Utf8 | DataType::Binary => {
                // Short and long values, and long ones that differ only near their end.
                let stems = ["a", "ab", "b/a/long/prefix/that/is/shared/by/many/values/", "ü"];
                format!("{}{rank:03}", stems[(rank * 4 / RANKS) as usize])
            }
            // Quarters add up exactly as floats.
            _ => format!("{:.2}", signed as f64 / 4.0),
        }
    }
}

fn random_ranks(rng: &mut StdRng, rows: usize) -> Vec<i64> {
    let distinct = *[1, 3, 3, 20, 20, RANKS, RANKS, RANKS].choose(rng).unwrap();
    let skew = *[1, 1, 4].choose(rng).unwrap();
    let step = RANKS / distinct;
    let mut ranks: Vec<_> = (0..rows)
        .map(|_| (rng.random::<f64>().powi(skew) * distinct as f64) as i64 * step + step / 2)
        .collect();
    match rng.random_range(0..5) {
        0 | 1 => ranks.sort_unstable(),
        2 => ranks.sort_unstable_by(|a, b| b.cmp(a)),
        _ => {}
    }
    ranks
}
