//! GROUP_CONCAT. A group's state is a list of frames, each a sort key and a value.

use arrow::row::Rows;
use tamis_vector::{Strings, Vector, wire::Reader};

use crate::{Error, Result};

/// The values have been charged to the query, but a long separator could dwarf them.
const MOST_SEPARATOR_BYTES: usize = 256 << 20;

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

/// Reads the frame at the front: its sort key and its value.
fn frame<'a>(reader: &mut Reader<'a>) -> Result<(&'a [u8], &'a [u8])> {
    let mut part = || {
        let length = u32::from_le_bytes(reader.items(1)?[0]);
        reader.bytes(length as usize)
    };
    Ok((part()?, part()?))
}

pub(super) fn join(state: &Vector, separator: &[u8]) -> Result<Vector> {
    let (mut offsets, mut joined, mut separator_bytes) = (vec![0], Vec::new(), 0);
    for row in 0..state.len() {
        let mut is_first = true;
        let mut append = |value: &[u8]| {
            let separator = if std::mem::take(&mut is_first) { &[] } else { separator };
            separator_bytes += separator.len();
            joined.extend_from_slice(separator);
            joined.extend_from_slice(value);
            if separator_bytes > MOST_SEPARATOR_BYTES {
                Err(Error::Separators(MOST_SEPARATOR_BYTES))
            } else {
                Ok(())
            }
        };
        // Either all frames have a sort key or none has.
        let (mut reader, mut keyed) = (Reader(state.text(row)), Vec::new());
        while !reader.0.is_empty() {
            match frame(&mut reader)? {
                ([], value) => append(value)?,
                frame => keyed.push(frame),
            }
        }
        keyed.sort_unstable_by_key(|frame| frame.0);
        keyed.into_iter().try_for_each(|(_, value)| append(value))?;
        offsets.push(joined.len());
    }
    Ok(Vector::from(Strings::from_parts(offsets, joined)).with_nulls(state.nulls.clone()))
}
