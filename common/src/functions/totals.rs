//! Exact running totals of integers and decimals. Only the final total has to fit its type.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Decimal256Array, Int64Array, PrimitiveArray},
    compute::cast,
    datatypes::{
        ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, DecimalType, Field, FieldRef,
        Float64Type, Int64Type, UInt64Type, i256,
    },
};
use datafusion::{
    common::{Result, exec_datafusion_err, utils::SingleRowListArrayBuilder},
    logical_expr::{Accumulator, EmitTo, GroupsAccumulator, utils::format_state_name},
    scalar::ScalarValue,
};

pub(super) fn state_fields(name: &str, is_distinct: bool) -> Vec<FieldRef> {
    let field = |part, data_type| Field::new(format_state_name(name, part), data_type, true).into();
    match is_distinct {
        true => vec![field("values", DataType::new_list(Decimal128Type::DEFAULT_TYPE, true))],
        false => {
            vec![field("total", Decimal256Type::DEFAULT_TYPE), field("count", DataType::Int64)]
        }
    }
}

/// Integers as they are, and decimals without their point.
fn unscaled(values: &ArrayRef) -> Result<PrimitiveArray<Decimal128Type>> {
    Ok(match values.data_type() {
        DataType::Decimal128(..) => values.as_primitive().clone(),
        DataType::UInt64 => values.as_primitive::<UInt64Type>().unary(i128::from),
        _ => cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from),
    })
}

/// A total and a count for each group. A DOUBLE result is their quotient.
#[derive(Debug)]
pub(super) struct Totals {
    result: DataType,
    groups: Vec<(i256, i64)>,
}

impl Totals {
    pub fn new(result: DataType) -> Self {
        Self { result, groups: Vec::new() }
    }

    fn add(&mut self, group: usize, total: i256, count: i64) {
        let sums = &mut self.groups[group];
        *sums = (sums.0.wrapping_add(total), sums.1 + count);
    }

    fn finish(&self, groups: &[(i256, i64)]) -> Result<ArrayRef> {
        match self.result {
            DataType::Int64 => self.each::<Int64Type>(groups, |total, _| total.try_into().ok()),
            DataType::UInt64 => self.each::<UInt64Type>(groups, |total, _| total.try_into().ok()),
            DataType::Decimal128(digits, _) => self.each::<Decimal128Type>(groups, |total, _| {
                Decimal128Type::is_valid_decimal_precision(total, digits).then_some(total)
            }),
            _ => self.each::<Float64Type>(groups, |total, count| Some(total as f64 / count as f64)),
        }
    }

    fn each<T: ArrowPrimitiveType>(
        &self,
        groups: &[(i256, i64)],
        result: impl Fn(i128, i64) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let overflow = || exec_datafusion_err!("overflow: a SUM does not fit {}", self.result);
        let results = groups.iter().map(|&(total, count)| match count {
            0 => Ok(None),
            _ => total
                .to_i128()
                .and_then(|total| result(total, count))
                .map(Some)
                .ok_or_else(overflow),
        });
        let results = results.collect::<Result<PrimitiveArray<T>>>()?;
        Ok(Arc::new(results.with_data_type(self.result.clone())))
    }
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, (i256::ZERO, 0));
        for (row, (value, &group)) in unscaled(&arguments[0])?.iter().zip(groups).enumerate() {
            if let Some(value) = value
                && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
            {
                self.add(group, i256::from_i128(value), 1);
            }
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, (i256::ZERO, 0));
        let totals = states[0].as_primitive::<Decimal256Type>().values();
        let counts = states[1].as_primitive::<Int64Type>().values();
        for (row, &group) in groups.iter().enumerate() {
            self.add(group, totals[row], counts[row]);
        }
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (totals, counts): (Vec<_>, Vec<_>) =
            emit_to.take_needed(&mut self.groups).into_iter().unzip();
        Ok(vec![Arc::new(Decimal256Array::from(totals)), Arc::new(Int64Array::from(counts))])
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows: Vec<usize> = (0..arguments[0].len()).collect();
        let mut totals = Self::new(self.result.clone());
        totals.update_batch(arguments, &rows, filter, rows.len())?;
        totals.state(EmitTo::All)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = emit_to.take_needed(&mut self.groups);
        self.finish(&groups)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<(i256, i64)>()
    }
}

/// One group, or one window frame.
#[derive(Debug)]
pub(super) struct Total {
    totals: Totals,
    /// With DISTINCT, how often each value occurs.
    seen: Option<HashMap<i128, i64>>,
}

impl Total {
    pub fn new(totals: Totals, is_distinct: bool) -> Self {
        let totals = Totals { groups: vec![(i256::ZERO, 0)], ..totals };
        Self { totals, seen: is_distinct.then(HashMap::new) }
    }

    /// Adds the values if `sign` is 1, and takes them away again if it is -1.
    fn change(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        for value in unscaled(values)?.iter().flatten() {
            if let Some(seen) = &mut self.seen {
                let times = seen.entry(value).or_default();
                let was_present = *times > 0;
                *times += sign;
                if was_present == (*times > 0) {
                    continue;
                }
            }
            let value = i256::from_i128(value);
            self.totals.add(0, if sign < 0 { value.wrapping_neg() } else { value }, sign);
        }
        Ok(())
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.change(&arguments[0], 1)
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.change(&arguments[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists.iter().flatten().try_for_each(|values| self.change(&values, 1)),
            None => self.totals.merge_batch(states, &vec![0; states[0].len()], 1),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(seen) = &self.seen else {
            let state = self.totals.state(EmitTo::All)?;
            return state.iter().map(|part| ScalarValue::try_from_array(part, 0)).collect();
        };
        let values = PrimitiveArray::<Decimal128Type>::from_iter_values(seen.keys().copied());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.totals.finish(&self.totals.groups)?, 0)
    }

    fn size(&self) -> usize {
        let seen = self.seen.as_ref().map_or(0, HashMap::capacity);
        size_of_val(self) + self.totals.size() + seen * size_of::<(i128, i64)>()
    }
}
