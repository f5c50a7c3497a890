//! A block's distinct strings, in order, each with its digest and length. They are compressed with
//! FSST, so one entry can be read without the others.

#![allow(unsafe_code, reason = "FSST writes into uninitialised memory")]

use std::{cell::OnceCell, ops::Range};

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
/// The decoder keeps to its quick loop while it has room for eight symbols.
const DECODER_SLACK_BYTES: usize = 8 * SYMBOL_BYTES;
/// Below this, the symbol table would cost more than it saves.
const COMPRESS_FROM_BYTES: usize = 8 << 10;
/// Offsets count from every this many entries, so that they mostly fit two bytes.
const ANCHOR_ENTRIES: usize = 64;

pub(super) struct TextDictionary<'a> {
    pub digests: &'a [[u8; 8]],
    /// Before compression.
    pub lengths: Lanes<'a>,
    anchors: Lanes<'a>,
    offsets: Lanes<'a>,
    pub data: &'a [u8],
    symbols: &'a [[u8; 8]],
    symbol_lengths: &'a [u8],
    /// Built on the first read, since hashing and counting never need it.
    table: OnceCell<Box<([Symbol; SYMBOLS], [u8; SYMBOLS])>>,
}

pub(super) fn encode(entries: &Vec<&[u8]>, digests: &[u64], out: &mut Vec<u8>) {
    digests.iter().for_each(|&digest| wire::put_u64(digest, out));
    let plain_bytes: usize = entries.iter().map(|entry| entry.len()).sum();
    let compressor = (plain_bytes >= COMPRESS_FROM_BYTES).then(|| Compressor::train(entries));
    let (mut data, mut offsets) = (Vec::new(), vec![0]);
    if let Some(compressor) = compressor.filter(|compressor| compressor.n_symbols() > 0) {
        out.push(compressor.n_symbols() as u8);
        compressor.symbol_table().iter().for_each(|symbol| wire::put_u64(symbol.to_u64(), out));
        out.extend_from_slice(compressor.symbol_lengths());
        compressor.compress_bulk_into::<{ Compressor::DEFAULT_BULK_LANES }>(
            entries,
            &mut data,
            &mut offsets,
        );
    } else {
        out.push(0);
        for entry in entries {
            data.extend_from_slice(entry);
            offsets.push(data.len() as u64);
        }
    }
    let runs = || offsets.chunks(ANCHOR_ENTRIES);
    put_counts(entries.iter().map(|entry| entry.len() as u64), out);
    put_counts(runs().map(|run| run[0]), out);
    put_counts(runs().flat_map(|run| run.iter().map(|offset| offset - run[0])), out);
    out.extend(data);
}

fn put_counts(counts: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
    let counts: Vec<u64> = counts.collect();
    lanes::pack(&counts, counts.iter().copied().max().unwrap_or(0), |count| count, out);
}

impl<'a> TextDictionary<'a> {
    pub fn parse(reader: &mut Reader<'a>, entries: usize) -> Result<Self> {
        let digests = reader.items(entries)?;
        let symbol_count = usize::from(reader.u8()?);
        let (symbols, symbol_lengths) = (reader.items(symbol_count)?, reader.bytes(symbol_count)?);
        let (lengths, anchors) =
            (reader.lanes(entries)?, reader.lanes(entries / ANCHOR_ENTRIES + 1)?);
        let (offsets, data, table) = (reader.lanes(entries + 1)?, reader.0, OnceCell::new());
        if symbol_lengths.iter().fold(0, |most, &length| length.max(most)) > SYMBOL_BYTES as u8 {
            return Err(crate::MALFORMED);
        }
        Ok(Self { digests, lengths, anchors, offsets, data, symbols, symbol_lengths, table })
    }

    pub fn len(&self) -> usize {
        self.digests.len()
    }

    /// The bytes that each code of the data stands for. There are none if the data is plain.
    pub fn symbols(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let symbols = self.symbols.iter().zip(self.symbol_lengths);
        symbols.map(|(symbol, &length)| &symbol[..usize::from(length)])
    }

    /// Where an entry starts in the data.
    #[inline]
    pub fn offset(&self, code: usize) -> usize {
        (self.anchors.get(code / ANCHOR_ENTRIES) + self.offsets.get(code)) as usize
    }

    #[inline]
    pub fn stored(&self, codes: Range<usize>) -> &'a [u8] {
        &self.data[self.offset(codes.start)..self.offset(codes.end)]
    }

    pub fn read(&self, codes: &[u32]) -> Strings {
        let length = |&code: &u32| self.lengths.get(code as usize) as usize;
        let bytes = codes.iter().map(length).sum::<usize>() + DECODER_SLACK_BYTES;
        let mut strings = Strings::with_capacity(codes.len(), bytes);
        if self.symbols.is_empty() {
            codes
                .iter()
                .for_each(|&code| strings.push(self.stored(code as usize..code as usize + 1)));
            return strings;
        }
        let table = self.table.get_or_init(|| {
            let mut table = Box::new(([Symbol::ZERO; SYMBOLS], [0; SYMBOLS]));
            let symbols = table.0.iter_mut().zip(self.symbols);
            symbols.for_each(|(to, from)| *to = Symbol::from_slice(from));
            table.1[..self.symbols.len()].copy_from_slice(self.symbol_lengths);
            table
        });
        let decompressor = Decompressor::new(&table.0, &table.1);
        // Neighbours are decoded as one, which spares the decoder its slow finish of each.
        for run in codes.chunk_by(|code, next| code + 1 == *next) {
            let stored = self.stored(run[0] as usize..run[0] as usize + run.len());
            let decode = |out: &mut _| decompressor.decompress_into(stored, out);
            // SAFETY: the decompressor returns how many bytes it wrote.
            unsafe { strings.extend_in_place(run.iter().map(length), DECODER_SLACK_BYTES, decode) };
        }
        strings
    }

    /// The code of the first entry that is not below `text`.
    pub fn lower_bound(&self, text: &[u8]) -> usize {
        if text.is_empty() {
            return 0;
        }
        partition_point(self.len(), |code| self.read(&[code as u32]).get(0) < text)
    }
}
