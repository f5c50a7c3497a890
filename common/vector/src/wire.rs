//! The compact byte form of vectors, used in footers, shards and messages.
//!
//! ```text
//! vector = flags:u8 [validity bitmap] (words | words-of-lengths bytes)
//! words  = base:i64 lanes          each word is the base plus its lane
//! lanes  = width:u8 lane*
//! ```
//!
//! The row count is stored by whoever stores the vector.

use std::ops::Range;

use crate::{
    Error, Kind, Result, Values, Vector, VectorBuilder,
    lanes::{self, Lane, Lanes},
    simd, with_lanes,
};

const IS_TEXTS: u8 = 1;
pub(crate) const HAS_NULLS: u8 = 2;

pub fn put_u64(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&value.to_le_bytes());
}

pub fn put_words(words: &[i64], out: &mut Vec<u8>) {
    let (min, max) = if words.is_empty() { (0, 0) } else { simd::min_max(words) };
    put_u64(min as u64, out);
    lanes::pack(words, max.abs_diff(min), move |word| word.wrapping_sub(min) as u64, out);
}

impl Vector {
    pub fn encode(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        let kind = if self.kind() == Kind::Texts { IS_TEXTS } else { 0 };
        match &self.nulls {
            None => out.push(kind),
            Some(nulls) => {
                out.push(kind | HAS_NULLS);
                let valid = nulls.inner().slice(rows.start, rows.len()).sliced();
                out.extend_from_slice(&valid[..rows.len().div_ceil(8)]);
            }
        }
        match &self.values {
            Values::Words(words) => put_words(&words[rows], out),
            Values::Texts(texts) => {
                let text = |row| if self.is_null(row) { &[] } else { texts.get(row) };
                let lengths: Vec<i64> = rows.clone().map(|row| text(row).len() as i64).collect();
                put_words(&lengths, out);
                rows.for_each(|row| out.extend_from_slice(text(row)));
            }
        }
    }
}

/// Reads from the front of a byte slice. Running out of bytes is an error, never a panic.
#[derive(Clone, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or(Error::Malformed)
    }

    /// `count` items of `N` bytes each.
    #[inline]
    pub fn items<const N: usize>(&mut self, count: usize) -> Result<&'a [[u8; N]]> {
        Ok(self.bytes(count.saturating_mul(N))?.as_chunks().0)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.bytes(1)?[0])
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.items(1)?[0]))
    }

    /// A count or length stored as a `u64`.
    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        u32::try_from(self.u64()?).map(|count| count as usize).map_err(|_| Error::Malformed)
    }

    /// What [`lanes::pack`] wrote.
    #[inline]
    pub fn lanes(&mut self, count: usize) -> Result<Lanes<'a>> {
        let width = usize::from(self.u8()?);
        Lanes::new(width, count, self.bytes(count.saturating_mul(width))?)
    }

    /// Appends what [`put_words`] wrote.
    pub fn words(&mut self, count: usize, out: &mut Vec<i64>) -> Result<()> {
        let base = self.u64()?;
        let lanes = self.lanes(count)?;
        let start = out.len();
        out.resize(start + count, 0);
        with_lanes!(lanes, |lanes| simd::update(&mut out[start..], lanes, move |_, lane| {
            base.wrapping_add(lane.get()) as i64
        }));
        Ok(())
    }

    /// The kind of the vector that comes next.
    pub fn peek_kind(&self) -> Result<Kind> {
        Ok(if self.clone().u8()? & IS_TEXTS == 0 { Kind::Words } else { Kind::Texts })
    }

    pub fn vector(&mut self, rows: usize) -> Result<Vector> {
        let mut builder = VectorBuilder::new(self.peek_kind()?);
        builder.decode(self, rows)?;
        Ok(builder.finish())
    }
}
