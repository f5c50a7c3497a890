//! How a grouped query with a LIMIT can avoid building the groups that lose.

use arrow::datatypes::DataType;
use tamis_aggregate::{
    Function, Order,
    bound::{Measure, Ranking},
};
use tamis_proto::internal::{self, Expr, Fragment, SortKey, expr::Kind};

use super::{Grouping, RowExpr};
use crate::expr::{columns_of, map_columns};

/// Past this many rows, too few buckets are left out for bounds to pay.
pub(super) const MOST_BOUNDED_ROWS: usize = 16 << 10;

pub enum Shortcut {
    None,
    /// Nothing is asked of the order, so the groups of any few buckets will do.
    AnyGroups,
    /// The order starts with these keys, so rows past the best keys so far can be dropped.
    LeadingKeys(Vec<usize>),
    /// Buckets can be scored by the first sort key.
    Ranked(Ranking, Measured),
}

/// What a ranking measures.
#[derive(Clone, Copy)]
pub enum Measured {
    Rows,
    Key(usize),
    Input(usize),
}

impl Shortcut {
    pub(super) fn choose(grouping: &Grouping, order: &Order, sort_keys: &[RowExpr]) -> Self {
        let key_count = grouping.keys.len();
        if key_count == 0 || order.limit > MOST_BOUNDED_ROWS {
            return Self::None;
        }
        let Some(first) = sort_keys.first() else { return Self::AnyGroups };
        let Some(column) = first.column() else { return Self::None };
        let direction = order.directions[0];
        let (measure, measured) = match column.checked_sub(key_count) {
            None if grouping.having.is_none() => {
                let keys =
                    sort_keys.iter().map_while(|key| key.column().filter(|&key| key < key_count));
                return Self::LeadingKeys(keys.collect());
            }
            None => (Measure::Extreme, Measured::Key(column)),
            Some(aggregate) => {
                let aggregate = &grouping.aggregation.aggregates()[aggregate];
                let measure = match aggregate.function {
                    Function::Count if direction.descending => Measure::Count,
                    Function::Sum => Measure::Sum,
                    Function::Min | Function::Max => Measure::Extreme,
                    _ => return Self::None,
                };
                (measure, aggregate.input.map_or(Measured::Rows, Measured::Input))
            }
        };
        let value_type = match measured {
            Measured::Rows => DataType::Int64,
            Measured::Key(key) => grouping.aggregation.key_types()[key].clone(),
            Measured::Input(input) => grouping.aggregation.input_types()[input].clone(),
        };
        Self::Ranked(
            Ranking { measure, direction, value_type, has_tiebreak: sort_keys.len() > 1 },
            measured,
        )
    }
}

/// The fragment that returns only the winners' keys, if that spares a bulky aggregate.
pub(super) fn keys_only(fragment: &Fragment, compiled: &Grouping) -> Option<Fragment> {
    let grouping = fragment.grouping.as_ref()?;
    let key_count = grouping.keys.len();
    let deciding = fragment.order.iter().flat_map(|key| &key.value).chain(&grouping.having);
    let deciding: Vec<usize> = deciding.flat_map(columns_of).collect();
    let (kept, spared): (Vec<usize>, Vec<usize>) = (0..grouping.aggregates.len())
        .partition(|aggregate| deciding.contains(&(key_count + aggregate)));
    let spares_bulk =
        spared.iter().any(|&aggregate| compiled.aggregation.aggregates()[aggregate].is_bulky());
    let has_few_winners = fragment.limit? <= MOST_BOUNDED_ROWS as u64;
    if key_count == 0 || !spares_bulk || !has_few_winners {
        return None;
    }

    let mut inputs: Vec<u32> =
        kept.iter().filter_map(|&kept| grouping.aggregates[kept].input).collect();
    inputs.sort_unstable();
    inputs.dedup();
    let aggregates =
        kept.iter().map(|&kept| &grouping.aggregates[kept]).map(|aggregate| internal::Aggregate {
            input: aggregate
                .input
                .map(|input| inputs.partition_point(|&other| other < input) as u32),
            ..aggregate.clone()
        });
    let renumber = |expr: &Expr| {
        let spared_before =
            |column: u32| spared.partition_point(|spared| key_count + spared < column as usize);
        map_columns(expr, &|column| column - spared_before(column) as u32)
    };
    let order = fragment
        .order
        .iter()
        .map(|key| SortKey { value: key.value.as_ref().map(renumber), ..*key });
    Some(Fragment {
        filter: fragment.filter.clone(),
        grouping: Some(internal::Grouping {
            keys: grouping.keys.clone(),
            inputs: inputs.iter().map(|&input| grouping.inputs[input as usize].clone()).collect(),
            aggregates: aggregates.collect(),
            having: grouping.having.as_ref().map(renumber),
        }),
        outputs: (0..key_count as u32).map(|key| Expr { kind: Some(Kind::Column(key)) }).collect(),
        order: order.collect(),
        limit: fragment.limit,
    })
}
