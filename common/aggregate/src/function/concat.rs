//! GROUP_CONCAT. A group's state is a list of frames, each a sort key and a value.

use arrow::row::Rows;
use tamis_vector::{Strings, Vector, wire::Reader};

use crate::Result;

/// Pairs each value with its place in the aggregate's ORDER BY, if it has one.
pub fn frame_for_concat(values: &Vector, order: Option<&Rows>) -> Vector {
    let mut frames = Strings::with_capacity(values.len(), 0);
    for row in 0..values.len() {
        frames.push_with(|frame| {
            for part in [order.map_or(&[][..], |order| order.row(row).data()), values.text(row)] {
                frame.extend((part.len() as u32).to_le_bytes());
                frame.extend_from_slice(part);
            }
        });
    }
    Vector::from(frames).with_nulls(values.nulls.clone())
}

pub(super) fn join(state: &Vector, separator: &[u8]) -> Result<Vector> {
    let (mut joined, mut frames) = (Strings::with_capacity(state.len(), 0), Vec::new());
    for row in 0..state.len() {
        let mut reader = Reader(state.text(row));
        while !reader.0.is_empty() {
            let mut part = || {
                let length = u32::from_le_bytes(reader.items(1)?[0]);
                reader.bytes(length as usize)
            };
            frames.push((part()?, part()?));
        }
        frames.sort_unstable_by_key(|frame| frame.0);
        joined.push_with(|text| {
            for (position, (_, value)) in frames.drain(..).enumerate() {
                text.extend_from_slice(if position > 0 { separator } else { &[] });
                text.extend_from_slice(value);
            }
        });
    }
    Ok(Vector::from(joined).with_nulls(state.nulls.clone()))
}
