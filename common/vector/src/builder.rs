//! A vector that grows.

use arrow::array::NullBufferBuilder;

use crate::{
    Error, Kind, Result, Scalar, Strings, Values, Vector,
    wire::{self, Reader},
};

#[derive(Debug)]
pub struct VectorBuilder {
    kind: Kind,
    words: Vec<i64>,
    strings: Strings,
    nulls: NullBufferBuilder,
}

impl VectorBuilder {
    pub fn new(kind: Kind) -> Self {
        let nulls = NullBufferBuilder::new(0);
        Self { kind, words: Vec::new(), strings: Strings::default(), nulls }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn heap_bytes(&self) -> usize {
        self.words.capacity() * size_of::<i64>() + self.strings.heap_bytes()
    }

    /// All values so far, if they are words and none is NULL.
    #[inline]
    pub fn plain_words(&self) -> Option<&[i64]> {
        (self.kind == Kind::Words && self.nulls.as_slice().is_none()).then_some(&self.words)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<Scalar<'_>> {
        match self.kind {
            _ if !self.nulls.is_valid(row) => None,
            Kind::Words => Some(Scalar::Word(self.words[row])),
            Kind::Texts => Some(Scalar::Text(self.strings.get(row))),
        }
    }

    #[inline]
    pub fn push(&mut self, value: Option<Scalar<'_>>) {
        self.nulls.append(value.is_some());
        match (value, self.kind) {
            (Some(Scalar::Word(word)), _) => self.words.push(word),
            (Some(Scalar::Text(text)), _) => self.strings.push(text),
            (None, Kind::Words) => self.words.push(0),
            (None, Kind::Texts) => self.strings.push(&[]),
        }
    }

    pub fn extend(&mut self, vector: &Vector, rows: &[u32]) {
        if let (Values::Words(words), None) = (&vector.values, &vector.nulls) {
            self.words.extend(rows.iter().map(|&row| words[row as usize]));
            self.nulls.append_n_non_nulls(rows.len());
        } else {
            rows.iter().for_each(|&row| self.push(vector.get(row as usize)));
        }
    }

    /// Appends the rows that [`Vector::encode`] wrote.
    pub fn decode(&mut self, reader: &mut Reader<'_>, rows: usize) -> Result<()> {
        if reader.peek_kind()? != self.kind {
            return Err(Error::Malformed);
        }
        if reader.u8()? & wire::HAS_NULLS == 0 {
            self.nulls.append_n_non_nulls(rows);
        } else {
            let valid = reader.bytes(rows.div_ceil(8))?;
            (0..rows).for_each(|row| self.nulls.append(valid[row / 8] >> (row % 8) & 1 == 1));
        }
        if self.kind == Kind::Words {
            return reader.words(rows, &mut self.words);
        }
        // The word buffer is free in a builder of texts, and holds the lengths for a moment.
        reader.words(rows, &mut self.words)?;
        let total = (self.words.iter())
            .try_fold(0usize, |sum, &length| sum.checked_add(usize::try_from(length).ok()?));
        self.strings.extend_joined(&self.words, reader.bytes(total.ok_or(Error::Malformed)?)?);
        self.words.clear();
        Ok(())
    }

    pub fn to_vector(&self) -> Vector {
        let vector = match self.kind {
            Kind::Words => Vector::from(self.words.clone()),
            Kind::Texts => Vector::from(self.strings.clone()),
        };
        vector.with_nulls(self.nulls.finish_cloned())
    }

    /// Leaves the builder empty.
    pub fn finish(&mut self) -> Vector {
        let vector = match self.kind {
            Kind::Words => Vector::from(std::mem::take(&mut self.words)),
            Kind::Texts => Vector::from(std::mem::take(&mut self.strings)),
        };
        vector.with_nulls(self.nulls.finish())
    }
}
