//! A block's distinct strings, in order, each with its digest. They are compressed with FSST, so
//! one entry can be read without the others.

#![allow(unsafe_code, reason = "FSST writes into uninitialised memory")]

use std::cell::OnceCell;

use fsst::{Compressor, Decompressor, Symbol};
use tamis_vector::{
    Strings,
    lanes::{self, Lanes},
    partition_point,
    wire::{self, Reader},
};

use crate::Result;

const SYMBOLS: usize = 255;
/// A symbol stands for at most this many bytes, and the decoder writes as many at a time.
const SYMBOL_BYTES: usize = 8;
/// Below this, the symbol table would cost more than it saves.
const COMPRESS_FROM_BYTES: usize = 8 << 10;

pub(super) struct TextDictionary<'a> {
    pub digests: &'a [[u8; 8]],
    offsets: Lanes<'a>,
    data: &'a [u8],
    symbols: &'a [[u8; 8]],
    symbol_lengths: &'a [u8],
    /// Built on the first read, since hashing and counting never need it.
    table: OnceCell<Box<([Symbol; SYMBOLS], [u8; SYMBOLS])>>,
}

pub(super) fn encode(entries: &Vec<&[u8]>, digests: &[u64], out: &mut Vec<u8>) {
    digests.iter().for_each(|&digest| wire::put_u64(digest, out));
    let plain_bytes: usize = entries.iter().map(|entry| entry.len()).sum();
    let compressor = (plain_bytes >= COMPRESS_FROM_BYTES).then(|| Compressor::train(entries));
    let mut stored = Strings::with_capacity(entries.len(), plain_bytes);
    if let Some(compressor) = compressor.filter(|compressor| compressor.n_symbols() > 0) {
        out.push(compressor.n_symbols() as u8);
        compressor.symbol_table().iter().for_each(|symbol| wire::put_u64(symbol.to_u64(), out));
        out.extend_from_slice(compressor.symbol_lengths());
        for entry in entries {
            let room = 2 * entry.len() + SYMBOL_BYTES;
            // SAFETY: a byte compresses to at most two, so the room suffices, and the compressor
            // returns how many bytes it wrote.
            unsafe { stored.push_in_place(room, |spare| compressor.compress_into(entry, spare)) };
        }
    } else {
        out.push(0);
        entries.iter().for_each(|entry| stored.push(entry));
    }
    lanes::pack(stored.offsets(), stored.data().len() as u64, |offset| offset as u64, out);
    out.extend_from_slice(stored.data());
}

impl<'a> TextDictionary<'a> {
    pub fn parse(reader: &mut Reader<'a>, entries: usize) -> Result<Self> {
        let digests = reader.items(entries)?;
        let symbol_count = usize::from(reader.u8()?);
        let (symbols, symbol_lengths) = (reader.items(symbol_count)?, reader.bytes(symbol_count)?);
        let offsets = reader.lanes(entries + 1)?;
        let data = reader.bytes(offsets.get(entries) as usize)?;
        if symbol_lengths.iter().any(|&length| usize::from(length) > SYMBOL_BYTES) {
            return Err(crate::MALFORMED);
        }
        Ok(Self { digests, offsets, data, symbols, symbol_lengths, table: OnceCell::new() })
    }

    fn stored(&self, code: usize) -> &'a [u8] {
        &self.data[self.offsets.get(code) as usize..self.offsets.get(code + 1) as usize]
    }

    pub fn is_empty_string(&self, code: usize) -> bool {
        self.stored(code).is_empty()
    }

    pub fn read(&self, codes: impl ExactSizeIterator<Item = usize>) -> Strings {
        // Text usually compresses to between a half and a third.
        let expected_bytes = 3 * codes.len() * self.data.len().div_ceil(self.digests.len());
        let mut strings = Strings::with_capacity(codes.len(), expected_bytes);
        if self.symbols.is_empty() {
            codes.for_each(|code| strings.push(self.stored(code)));
            return strings;
        }
        let table = self.table.get_or_init(|| {
            let mut table = Box::new(([Symbol::ZERO; SYMBOLS], [0; SYMBOLS]));
            table
                .0
                .iter_mut()
                .zip(self.symbols)
                .for_each(|(to, from)| *to = Symbol::from_slice(from));
            table.1[..self.symbols.len()].copy_from_slice(self.symbol_lengths);
            table
        });
        let decompressor = Decompressor::new(&table.0, &table.1);
        for stored in codes.map(|code| self.stored(code)) {
            let room = decompressor.max_decompression_capacity(stored);
            // SAFETY: the decompressor returns how many bytes it wrote.
            unsafe { strings.push_in_place(room, |out| decompressor.decompress_into(stored, out)) };
        }
        strings
    }

    /// The code of the first entry that is not below `text`.
    pub fn lower_bound(&self, text: &[u8]) -> usize {
        if text.is_empty() {
            return 0;
        }
        partition_point(self.digests.len(), |code| self.read([code].into_iter()).get(0) < text)
    }
}
