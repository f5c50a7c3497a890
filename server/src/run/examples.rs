//! A LIMIT without an order is met by any groups, so a few values of one key can stand for them,
//! and be pruned for.

use tamis_aggregate::Partial;
use tamis_common::{
    Error, Result,
    expr::{decode_values, encode_values},
    program::{Program, Shortcut},
};
use tamis_proto::internal::KeyValues;
use tamis_vector::{Kind, Predicate, Test, ValueSet, Vector};

/// Values that the first groups have in whichever stored key tells them apart best.
pub fn offer(program: &Program, partial: &Partial) -> Result<Option<KeyValues>> {
    let (Shortcut::AnyGroups, Some(order)) = (&program.shortcut, &program.order) else {
        return Ok(None);
    };
    let keys = (0..).zip(&program.grouped()?.keys).zip(partial.keys());
    let examples = keys.filter_map(|((position, key), values)| {
        let data_type = &key.compiled.data_type;
        key.column().filter(|_| !data_type.is_floating() && !data_type.is_nested())?;
        let valid = (0..values.len() as u32).filter(|&group| !values.is_null(group as usize));
        let values = values.take(&valid.take(order.limit).collect::<Vec<_>>());
        (values.len() == order.limit).then(|| (set_of(&values).len(), position, values, data_type))
    });
    let Some((_, key, values, data_type)) = examples.max_by_key(|(distinct, ..)| *distinct) else {
        return Ok(None);
    };
    Ok(Some(KeyValues { key, values: Some(encode_values(&values.to_arrow(data_type)?)?) }))
}

/// Holds for the rows that have one of the examples.
pub fn predicate(program: &Program, examples: &KeyValues) -> Result<Predicate> {
    let column = program.grouped()?.keys.get(examples.key as usize).and_then(|key| key.column());
    let (Some(column), Some(values)) = (column, &examples.values) else {
        return Err(Error::Internal("the examples are of no stored key".into()));
    };
    let set = set_of(&Vector::from_arrow(&decode_values(values)?)?);
    Ok(Predicate::Column { column, test: Test::In(set) })
}

fn set_of(values: &Vector) -> ValueSet {
    match values.kind() {
        Kind::Words => ValueSet::of_words(values.words().to_vec()),
        Kind::Texts => ValueSet::of_texts((0..values.len()).map(|row| values.text(row)).collect()),
    }
}
