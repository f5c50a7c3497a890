//! Parses cells into their column's type, refusing any value that would change.

use std::{ops::Range, slice, str::FromStr, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BinaryBuilder, BooleanBuilder, ListArray, NullBufferBuilder, PrimitiveBuilder,
        StringBuilder, new_null_array, timezone::Tz,
    },
    buffer::OffsetBuffer,
    compute::cast,
    datatypes::{
        ArrowPrimitiveType, DECIMAL128_MAX_PRECISION, DataType, DataType::*, Date32Type,
        Date64Type, Decimal128Type, Field, Float32Type, Float64Type, Int8Type, Int16Type,
        Int32Type, Int64Type, TimeUnit, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
    },
};
use chrono::{NaiveDate, NaiveTime, TimeZone};
use tamis_broker::type_name;

use super::{
    cells::{Cell, Form, shown},
    infer::{flag, null_advice},
    json,
    number::{self, Fit, Float, Number},
    observed::{looks_missing, parse_boolean},
    time::{self, Moment},
};
use crate::read::{ReadOptions, columns::Column};

/// The values, or the first cell that does not fit.
type Converted<'c, 'a> = Result<ArrayRef, &'c Cell<'a>>;

pub struct Converter<'a> {
    pub column: &'a Column,
    pub options: &'a ReadOptions,
}

/// The cells of some rows. The rows that have none are NULL.
struct Sparse<'c, 'a> {
    cells: &'c [Cell<'a>],
    rows: Range<usize>,
}

impl<'c, 'a> Sparse<'c, 'a> {
    fn each_row(&self) -> impl Iterator<Item = Option<&'c Cell<'a>>> + use<'c, 'a> {
        let mut cells = self.cells.iter().peekable();
        self.rows.clone().map(move |row| cells.next_if(|cell| cell.row() == row))
    }

    /// As `each_row`, for types in which a CSV field of only quotes or spaces is NULL too.
    fn each_value(&self) -> impl Iterator<Item = Option<&'c Cell<'a>>> + use<'c, 'a> {
        let has_value = |cell: &&Cell| !cell.form.is_csv() || !cell.text.trim_ascii().is_empty();
        self.each_row().map(move |cell| cell.filter(has_value))
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        data_type: &DataType,
        parse: impl Fn(&str, Form) -> Option<T::Native>,
    ) -> Converted<'c, 'a> {
        let mut values =
            PrimitiveBuilder::<T>::with_capacity(self.rows.len()).with_data_type(data_type.clone());
        for cell in self.each_value() {
            match cell {
                Some(cell) => {
                    values.append_value(parse(cell.text.trim_ascii(), cell.form).ok_or(cell)?)
                }
                None => values.append_null(),
            }
        }
        Ok(Arc::new(values.finish()))
    }

    /// For the types that count a unit of time in a `T`. `parse` gives nanoseconds.
    fn ticks<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        &self,
        data_type: &DataType,
        unit: TimeUnit,
        parse: impl Fn(&str) -> Option<i128>,
    ) -> Converted<'c, 'a> {
        let tick_nanoseconds = match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        };
        let ticks = self.primitive::<T>(&T::DATA_TYPE, |text, _| {
            let nanoseconds =
                parse(text).filter(|nanoseconds| nanoseconds % tick_nanoseconds == 0)?;
            (nanoseconds / tick_nanoseconds).try_into().ok()
        })?;
        cast(&ticks, data_type).or_else(|_| self.nulls(data_type))
    }

    fn texts(&self) -> ArrayRef {
        let bytes = self.cells.iter().map(|cell| cell.text.len()).sum();
        let mut texts = StringBuilder::with_capacity(self.rows.len(), bytes);
        self.each_row().for_each(|cell| texts.append_option(cell.map(|cell| &cell.text)));
        Arc::new(texts.finish())
    }

    fn bytes(&self) -> Converted<'c, 'a> {
        let mut values = BinaryBuilder::new();
        for cell in self.each_row() {
            values.append_option(cell.map(|cell| from_hex(&cell.text).ok_or(cell)).transpose()?);
        }
        Ok(Arc::new(values.finish()))
    }

    fn booleans(&self) -> Converted<'c, 'a> {
        let parse = |text: &str| {
            parse_boolean(text).or_else(|| match text.to_ascii_lowercase().as_str() {
                "t" | "yes" | "y" | "1" => Some(true),
                "f" | "no" | "n" | "0" => Some(false),
                _ => None,
            })
        };
        let mut values = BooleanBuilder::with_capacity(self.rows.len());
        for cell in self.each_value() {
            values.append_option(
                cell.map(|cell| parse(cell.text.trim_ascii()).ok_or(cell)).transpose()?,
            );
        }
        Ok(Arc::new(values.finish()))
    }

    /// For a type that text cannot spell, and which only NULL can therefore have.
    fn nulls(&self, data_type: &DataType) -> Converted<'c, 'a> {
        self.cells.first().map_or_else(|| Ok(new_null_array(data_type, self.rows.len())), Err)
    }
}

impl Converter<'_> {
    /// `cells` are in row order and lie within `rows`.
    pub fn convert<'c, 'a>(&self, cells: &'c [Cell<'a>], rows: Range<usize>) -> Converted<'c, 'a> {
        self.convert_to(&Sparse { cells, rows }, &self.column.data_type)
    }

    pub fn refusal(&self, cell: &Cell) -> String {
        let (name, data_type, value) =
            (&self.column.name, &self.column.data_type, shown(&cell.text));
        let advice = if looks_missing(cell.text.trim_ascii()) {
            format!(". {}", null_advice(name, &value))
        } else if matches!(data_type, Date32 | Date64 | Timestamp(..))
            && Moment::parse(cell.text.trim_ascii(), []).is_none()
        {
            "; --date-format tells how dates are spelled".to_owned()
        } else if self.fits_if_declared(cell) {
            let flag = flag("--type", name, &type_name(data_type));
            format!(" as it is written; {flag} reads it as a number of that type")
        } else if self.column.is_in_table && !self.column.is_declared {
            ". An append cannot change that type: correct the value, or load all the rows into a \
             new table, where --type chooses the type"
                .to_owned()
        } else {
            String::new()
        };
        format!(
            "column {name:?} has type {}, which cannot hold {value}{advice}",
            type_name(data_type)
        )
    }

    fn fits_if_declared(&self, cell: &Cell) -> bool {
        let column = &Column { is_declared: true, ..self.column.clone() };
        let declared = Converter { column, options: self.options };
        declared.convert(slice::from_ref(cell), cell.row()..cell.row() + 1).is_ok()
    }

    fn convert_to<'c, 'a>(&self, cells: &Sparse<'c, 'a>, to: &DataType) -> Converted<'c, 'a> {
        match to {
            Utf8 => Ok(cells.texts()),
            Binary => cells.bytes(),
            Boolean => cells.booleans(),
            Int8 => self.integers::<Int8Type>(cells),
            Int16 => self.integers::<Int16Type>(cells),
            Int32 => self.integers::<Int32Type>(cells),
            Int64 => self.integers::<Int64Type>(cells),
            UInt8 => self.integers::<UInt8Type>(cells),
            UInt16 => self.integers::<UInt16Type>(cells),
            UInt32 => self.integers::<UInt32Type>(cells),
            UInt64 => self.integers::<UInt64Type>(cells),
            Float32 => cells.primitive::<Float32Type>(to, |text, form| self.float(text, form)),
            Float64 => cells.primitive::<Float64Type>(to, |text, form| self.float(text, form)),
            Decimal128(digits, scale) => cells.primitive::<Decimal128Type>(to, |text, form| {
                self.number(text, form, |number| number.decimal(*digits, *scale))
            }),
            Date32 => cells.primitive::<Date32Type>(to, |text, _| {
                self.date(text).map(Date32Type::from_naive_date)
            }),
            Date64 => cells.primitive::<Date64Type>(to, |text, _| {
                self.date(text).map(Date64Type::from_naive_date)
            }),
            Timestamp(unit, zone) => {
                let zone = zone.as_ref().and_then(|zone| zone.parse().ok());
                cells.ticks::<Int64Type>(to, *unit, |text| self.instant(text, zone))
            }
            Time32(unit) => cells.ticks::<Int32Type>(to, *unit, time::parse_time_of_day),
            Time64(unit) => cells.ticks::<Int64Type>(to, *unit, time::parse_time_of_day),
            Duration(unit) => cells.ticks::<Int64Type>(to, *unit, time::parse_duration),
            List(item) if item.is_nullable() => self.lists(cells, item),
            _ => cells.nulls(to),
        }
    }

    fn lists<'c, 'a>(&self, cells: &Sparse<'c, 'a>, item: &Arc<Field>) -> Converted<'c, 'a> {
        let (mut items, mut owners, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        let mut nulls = NullBufferBuilder::new(cells.rows.len());
        for cell in cells.each_value() {
            nulls.append(cell.is_some());
            let first = owners.len();
            if let Some(cell) = cell {
                let own = json::items(&cell.text, first).ok_or(cell)?;
                owners.resize(first + own.len(), cell);
                items.extend(own.into_iter().flatten());
            }
            lengths.push(owners.len() - first);
        }
        let items = Sparse { cells: &items, rows: 0..owners.len() };
        let values =
            self.convert_to(&items, item.data_type()).map_err(|item| owners[item.row()])?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(ListArray::new(item.clone(), offsets, values, nulls.finish())))
    }

    /// A code such as 007 or +4930123, or 12E3 among integers, is a number only if `--type` says so.
    fn number<T>(&self, text: &str, form: Form, read: impl Fn(&Number) -> Option<T>) -> Option<T> {
        let plain = number::plain(text, self.options.decimal_mark.filter(|_| form.is_csv()))?;
        let number = Number::parse(&plain)?;
        let is_odd_integer = number.has_exponent()
            && form != Form::Literal
            && number::holds_only_integers(&self.column.data_type);
        let is_code = number.is_code() || is_odd_integer;
        (self.column.is_declared || !is_code).then(|| read(&number)).flatten()
    }

    fn integers<'c, 'a, T>(&self, cells: &Sparse<'c, 'a>) -> Converted<'c, 'a>
    where
        T: ArrowPrimitiveType<Native: TryFrom<i128> + FromStr>,
    {
        // Data frames write 7.0 once a column has a gap.
        let whole = |number: &Number| number.decimal(DECIMAL128_MAX_PRECISION, 0)?.try_into().ok();
        cells.primitive::<T>(&T::DATA_TYPE, |text, form| {
            if let Some(integer) = number::short_integer(text) {
                return i128::from(integer).try_into().ok();
            }
            self.number(text, form, |number| number.text.parse().ok().or_else(|| whole(number)))
        })
    }

    /// A fraction is taken to the nearest float only if `--type` asks for a float.
    fn float<F: Float>(&self, text: &str, form: Form) -> Option<F> {
        if number::is_not_finite(text) {
            return text.parse().ok();
        }
        self.number(text, form, |number| {
            let may_round = self.column.is_declared && !number.is_integer();
            let float: F = number.text.parse().ok()?;
            (float.into().is_finite() && (may_round || number.fit::<F>() != Fit::Rounded))
                .then_some(float)
        })
    }

    fn moment(&self, text: &str) -> Option<Moment> {
        Moment::parse(text, self.options.date_format.iter().chain(self.column.date_format))
    }

    fn date(&self, text: &str) -> Option<NaiveDate> {
        match self.moment(text)? {
            Moment::Date(date) => Some(date),
            Moment::Local(clock) => (clock.time() == NaiveTime::MIN).then_some(clock.date()),
            Moment::Zoned(_) => None,
        }
    }

    /// Nanoseconds since 1970. A time without a zone is taken to be in the column's.
    fn instant(&self, text: &str, zone: Option<Tz>) -> Option<i128> {
        Some(time::nanoseconds(match (self.moment(text)?, zone) {
            (Moment::Zoned(instant), Some(_)) => instant,
            (Moment::Zoned(_), None) => return None,
            (local, Some(zone)) => zone.from_local_datetime(&local.clock()).single()?.to_utc(),
            (local, None) => local.clock().and_utc(),
        }))
    }
}

/// PostgreSQL writes `\x` first.
fn from_hex(text: &str) -> Option<Vec<u8>> {
    let (pairs, odd) = text.strip_prefix("\\x").unwrap_or(text).as_bytes().as_chunks::<2>();
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8));
    odd.is_empty().then(|| bytes.collect()).flatten()
}
