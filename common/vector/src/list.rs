//! A list of scalars as one byte string, so that it is stored, hashed and grouped like a text.
//!
//! ```text
//! list = item*
//! item = 0 | 1 word:i64 | 2 length:u32 byte*        0 is NULL
//! ```

use std::{iter, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, ListArray},
    buffer::OffsetBuffer,
    datatypes::FieldRef,
};

use crate::{Kind, Result, Scalar, Strings, Vector, VectorBuilder, convert, wire::Reader};

const NULL: u8 = 0;
const WORD: u8 = 1;
const TEXT: u8 = 2;

pub fn items(list: &[u8]) -> impl Iterator<Item = Option<Scalar<'_>>> {
    let mut reader = Reader(list);
    iter::from_fn(move || {
        Some(match reader.u8().ok()? {
            WORD => Some(Scalar::Word(reader.u64().ok()? as i64)),
            TEXT => {
                let length = u32::from_le_bytes(reader.items(1).ok()?[0]);
                Some(Scalar::Text(reader.bytes(length as usize).ok()?))
            }
            _ => None,
        })
    })
}

pub(crate) fn pack(lists: &ListArray) -> Result<Strings> {
    // A slice of an array shares all of its items.
    let offsets = lists.value_offsets();
    let (first, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
    let items = Vector::from_arrow(&lists.values().slice(first, end - first))?;
    let mut packed = Strings::with_capacity(lists.len(), items.heap_bytes());
    for (row, bounds) in offsets.windows(2).enumerate() {
        let range = bounds[0] as usize - first..bounds[1] as usize - first;
        let items = range.filter(|_| lists.is_valid(row)).map(|item| items.get(item));
        packed.push_with(|out| items.for_each(|item| put(item, out)));
    }
    Ok(packed)
}

fn put(item: Option<Scalar<'_>>, out: &mut Vec<u8>) {
    match item {
        None => out.push(NULL),
        Some(Scalar::Word(word)) => {
            out.push(WORD);
            out.extend(word.to_le_bytes());
        }
        Some(Scalar::Text(text)) => {
            out.push(TEXT);
            out.extend((text.len() as u32).to_le_bytes());
            out.extend_from_slice(text);
        }
    }
}

pub(crate) fn unpack(lists: &Vector, item: &FieldRef) -> Result<ArrayRef> {
    let (mut all, mut lengths) = (VectorBuilder::new(Kind::of(item.data_type())?), Vec::new());
    for row in 0..lists.len() {
        let list = if lists.is_null(row) { &[] } else { lists.text(row) };
        lengths.push(items(list).inspect(|&item| all.push(item)).count());
    }
    convert::check_offset(lengths.iter().sum())?;
    let (offsets, values) = (OffsetBuffer::from_lengths(lengths), all.finish());
    let values = values.to_arrow(item.data_type())?;
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, lists.nulls.clone())?))
}
