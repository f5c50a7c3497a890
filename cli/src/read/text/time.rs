//! Dates and times as text: ISO 8601, the spellings that are recognised, and `--date-format`.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use arrow::{
    compute::kernels::cast_utils::string_to_datetime, datatypes::DECIMAL128_MAX_PRECISION,
};
use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc,
    format::{self, Item, Parsed, StrftimeItems},
};

use super::number::Number;

const NANOSECOND_DIGITS: usize = 9;
const NANOSECONDS_PER_SECOND: u32 = 1_000_000_000;
/// `%Y` also takes a year of fewer digits, whose century would be a guess.
const FIRST_FULL_YEAR: i32 = 1000;
const TIME_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

/// A column is read in one of these if that one alone fits all its values. `%B` takes a month's
/// name in full or in three letters.
pub static RECOGNISED: LazyLock<Vec<DateFormat>> = LazyLock::new(|| {
    let formats = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d-%m-%Y",
        "%m-%d-%Y",
        "%d.%m.%Y",
        "%d %B %Y",
        "%d-%B-%Y",
        "%B %d, %Y",
        "%B %d %Y",
    ];
    formats.into_iter().filter_map(|format| DateFormat::new(format).ok()).collect()
});

#[derive(Clone, Copy)]
pub enum Moment {
    Date(NaiveDate),
    Local(NaiveDateTime),
    Zoned(DateTime<Utc>),
}

impl Moment {
    /// Reads ISO 8601, or one of `formats`.
    pub fn parse<'a>(
        text: &str,
        formats: impl IntoIterator<Item = &'a DateFormat>,
    ) -> Option<Self> {
        formats.into_iter().find_map(|format| format.parse(text)).or_else(|| Self::parse_iso(text))
    }

    fn parse_iso(text: &str) -> Option<Self> {
        // Arrow's errors are costly to make.
        if !matches!(
            text.as_bytes(),
            [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..] | [b'+' | b'-', b'0'..=b'9', ..]
        ) {
            return None;
        }
        let instant = string_to_datetime(&Utc, text).ok()?;
        let Some((_, time)) = text.split_once(['T', 't', ' ']) else {
            return Some(Self::Date(instant.date_naive()));
        };
        let has_zone = time.bytes().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
        let moment = if has_zone { Self::Zoned(instant) } else { Self::Local(instant.naive_utc()) };
        moment.if_exact(time)
    }

    /// No type holds a leap second, or a part of a nanosecond.
    fn if_exact(self, text: &str) -> Option<Self> {
        let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
        let mut finer = fraction.bytes().take_while(u8::is_ascii_digit).skip(NANOSECOND_DIGITS);
        let is_exact =
            self.clock().nanosecond() < NANOSECONDS_PER_SECOND && finer.all(|digit| digit == b'0');
        is_exact.then_some(self)
    }

    /// As written, or in UTC if it has a zone.
    pub fn clock(self) -> NaiveDateTime {
        match self {
            Self::Date(date) => date.into(),
            Self::Local(clock) => clock,
            Self::Zoned(instant) => instant.naive_utc(),
        }
    }
}

/// Nanoseconds since midnight.
pub fn parse_time_of_day(text: &str) -> Option<i128> {
    let clock = NaiveDate::default().and_time(time_of_day(text)?);
    Moment::Local(clock).if_exact(text).map(|_| nanoseconds(clock.and_utc()))
}

fn time_of_day(text: &str) -> Option<NaiveTime> {
    TIME_FORMATS.into_iter().find_map(|format| NaiveTime::parse_from_str(text, format).ok())
}

/// Nanoseconds, from ISO 8601: `PT90.5S` or `-P1DT2H`. A day has 24 hours, and a month no length.
pub fn parse_duration(text: &str) -> Option<i128> {
    let (sign, length) = text.strip_prefix('-').map_or((1, text), |length| (-1, length));
    let length =
        length.strip_prefix('P').filter(|length| length.ends_with(['D', 'H', 'M', 'S']))?;
    let (days, time) = length.split_once('T').unwrap_or((length, ""));
    let time = sum_of_units(time, &[('H', 3600), ('M', 60), ('S', 1)])?;
    sum_of_units(days, &[('D', 86_400)])?.checked_add(time)?.checked_mul(sign)
}

/// Nanoseconds. `units` has the letter and the seconds of each, in the order in which they stand.
fn sum_of_units(mut text: &str, units: &[(char, i128)]) -> Option<i128> {
    let mut sum = 0_i128;
    for (letter, seconds) in units {
        let Some((count, rest)) = text.split_once(*letter) else { continue };
        let count =
            Number::parse(count)?.decimal(DECIMAL128_MAX_PRECISION, NANOSECOND_DIGITS as i8)?;
        (sum, text) = (sum.checked_add(count.checked_mul(*seconds)?)?, rest);
    }
    text.is_empty().then_some(sum)
}

/// Since 1970.
pub fn nanoseconds(instant: DateTime<Utc>) -> i128 {
    let seconds = i128::from(instant.timestamp());
    seconds * i128::from(NANOSECONDS_PER_SECOND) + i128::from(instant.timestamp_subsec_nanos())
}

/// A strftime format. One without a time of day may be followed by one.
#[derive(Clone)]
pub struct DateFormat {
    pub spelling: String,
    items: Vec<Item<'static>>,
}

impl DateFormat {
    pub fn new(spelling: &str) -> Result<Self> {
        let advice = || anyhow!("expected a strftime format, such as %d/%m/%Y");
        let items = StrftimeItems::new(spelling).parse_to_owned().map_err(|_| advice())?;
        ensure!(spelling.contains('%'), advice());
        ensure!(!spelling.contains("%Z"), "%Z would ignore the zone; use %z for an offset");
        Ok(Self { spelling: spelling.to_owned(), items })
    }

    pub fn parse(&self, text: &str) -> Option<Moment> {
        self.parse_any_year(text).filter(|moment| moment.clock().year() >= FIRST_FULL_YEAR)
    }

    /// Whether this is a date but for its century, such as 31/01/24, and no version such as 1.2.10.
    pub fn lacks_century(&self, text: &str) -> bool {
        let date = text.split(' ').next().unwrap_or(text);
        let shortest = if self.spelling.contains('.') { "31.01.24" } else { "1/1/24" };
        let has_short_year = |moment: Moment| (0..100).contains(&moment.clock().year());
        (date.len() >= shortest.len() || self.spelling.contains(' '))
            && self.parse_any_year(text).is_some_and(has_short_year)
    }

    fn parse_any_year(&self, text: &str) -> Option<Moment> {
        let mut parsed = Parsed::new();
        let rest = format::parse_and_remainder(&mut parsed, text, self.items.iter()).ok()?;
        let has_time = parsed.hour_mod_12().is_some() || parsed.minute().is_some();
        let moment = if !rest.is_empty() {
            let time = rest
                .strip_prefix([' ', 'T', ','])
                .filter(|_| !has_time && parsed.offset().is_none())?;
            Moment::Local(parsed.to_naive_date().ok()?.and_time(time_of_day(time.trim_start())?))
        } else if parsed.offset().is_some() || parsed.timestamp().is_some() {
            Moment::Zoned(parsed.to_datetime().ok()?.to_utc())
        } else if has_time {
            Moment::Local(parsed.to_naive_datetime_with_offset(0).ok()?)
        } else {
            Moment::Date(parsed.to_naive_date().ok()?)
        };
        moment.if_exact(text)
    }
}
