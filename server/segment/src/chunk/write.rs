//! Chooses a chunk's encoding, and writes it.

use hashbrown::{HashMap, HashTable, hash_table::Entry};
use tamis_vector::{
    Vector, hash,
    lanes::{self, width_for},
    simd, wire,
};

use super::{HAS_NULLS, LINEAR, SORTED, TEXT_DICTIONARY, WORD_DICTIONARY, dictionary};

/// A dictionary adds a lookup to each read, but lets a key be hashed once per entry.
const DICTIONARY_MAX_PERCENT: usize = 95;

fn put_codes(encoding: u8, codes: &[u64], max_code: u64, column: &Vector, out: &mut Vec<u8>) {
    let flags = u8::from(column.nulls.is_some()) * HAS_NULLS + u8::from(codes.is_sorted()) * SORTED;
    out.extend([encoding, flags]);
    wire::put_u64(max_code, out);
    lanes::pack(codes, max_code, |code| code, out);
    if let Some(nulls) = &column.nulls {
        out.extend_from_slice(&nulls.inner().sliced()[..codes.len().div_ceil(8)]);
    }
}

fn common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// `distinct` holds the column's values other than NULL, in order.
pub(crate) fn encode_words(column: &Vector, distinct: &[i64]) -> Vec<u8> {
    let distinct = if distinct.is_empty() { &[0] } else { distinct };
    let (base, rows) = (distinct[0], column.len());
    let mut words = column.words().to_vec();
    (0..rows).filter(|&row| column.is_null(row)).for_each(|row| words[row] = base);

    // A common step shrinks values such as whole seconds counted in microseconds.
    let mut step = 0;
    for word in distinct {
        step = common_divisor(word.abs_diff(base), step);
        if step == 1 {
            break;
        }
    }
    let step = step.max(1);
    let max_linear = distinct[distinct.len() - 1].abs_diff(base) / step;
    let max_entry = distinct.len() as u64 - 1;
    let dictionary_bytes = size_of_val(distinct) + rows * width_for(max_entry);

    let mut out = Vec::new();
    if dictionary_bytes * 100 < rows * width_for(max_linear) * DICTIONARY_MAX_PERCENT {
        let code_of: HashMap<i64, u64> = distinct.iter().copied().zip(0..).collect();
        let codes: Vec<u64> = words.iter().map(|word| code_of[word]).collect();
        put_codes(WORD_DICTIONARY, &codes, max_entry, column, &mut out);
        distinct.iter().for_each(|&word| wire::put_u64(word as u64, &mut out));
    } else {
        let mut codes = simd::map(&words, move |word| word.abs_diff(base));
        if step > 1 {
            codes.iter_mut().for_each(|code| *code /= step);
        }
        put_codes(LINEAR, &codes, max_linear, column, &mut out);
        wire::put_u64(base as u64, &mut out);
        wire::put_u64(step, &mut out);
    }
    out
}

/// A column of texts as codes into its sorted, distinct entries.
pub(crate) struct Coded<'a> {
    pub codes: Vec<u64>,
    pub entries: Vec<&'a [u8]>,
    pub digests: Vec<u64>,
}

pub(crate) fn encode_texts(column: &Vector) -> (Vec<u8>, Coded<'_>) {
    let mut seen: Vec<(&[u8], u64, u32)> = Vec::new();
    let mut table: HashTable<u32> = HashTable::with_capacity(column.len() / 2);
    let arrivals: Vec<u32> = (0..column.len())
        .map(|row| {
            let text = if column.is_null(row) { &[] } else { column.text(row) };
            let digest = hash::digest(text);
            let same = |&arrival: &u32| seen[arrival as usize].0 == text;
            match table.entry(digest, same, |&arrival| seen[arrival as usize].1) {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    seen.push((text, digest, seen.len() as u32));
                    *entry.insert(seen.len() as u32 - 1).get()
                }
            }
        })
        .collect();
    seen.sort_unstable_by(|a, b| a.0.cmp(b.0));
    let mut ranks = vec![0; seen.len()];
    seen.iter().zip(0..).for_each(|(entry, rank)| ranks[entry.2 as usize] = rank);

    let coded = Coded {
        codes: simd::gather(&ranks, &arrivals),
        entries: seen.iter().map(|entry| entry.0).collect(),
        digests: seen.iter().map(|entry| entry.1).collect(),
    };
    let mut out = Vec::new();
    put_codes(TEXT_DICTIONARY, &coded.codes, seen.len() as u64 - 1, column, &mut out);
    dictionary::encode(&coded.entries, &coded.digests, &mut out);
    (out, coded)
}
