//! A code for each row of a chunk. If most rows have the same one, only the others are stored.

use std::{cell::OnceCell, ops::Range};

use tamis_vector::{
    lanes::{self, Lane, Lanes},
    partition_point, simd,
    wire::{self, Reader},
    with_lanes,
};

use crate::{Result, Rows};

/// With at most one exception in this many rows, listing them takes half the space or less.
const ROWS_PER_EXCEPTION: usize = 6;

pub(super) enum Codes<'a> {
    Dense(Lanes<'a>),
    Sparse(Sparse<'a>),
}

pub(super) struct Sparse<'a> {
    pub common: u64,
    pub exceptions: usize,
    /// Ascending.
    exception_rows: Lanes<'a>,
    exception_codes: Lanes<'a>,
    pub rows: usize,
    /// Every row's code, once that has been asked for.
    expanded: &'a OnceCell<Vec<u8>>,
}

/// The code of nearly all rows, if there is one.
pub(super) fn common_code(codes: &[u64], max_code: u64) -> Option<u64> {
    /// Any such code fills most of this many evenly spaced rows, unless they were chosen against it.
    const SAMPLE_ROWS: usize = 61;
    let mut sample: Vec<u64> =
        codes.iter().step_by(codes.len().div_ceil(SAMPLE_ROWS)).copied().collect();
    let middle = sample.len() / 2;
    let common = *sample.select_nth_unstable(middle).1;
    let exceptions = tamis_vector::vectorised!(codes.iter().filter(|&&c| c != common).count());
    (max_code > 0 && exceptions * ROWS_PER_EXCEPTION <= codes.len()).then_some(common)
}

pub(super) fn encode(codes: &[u64], max_code: u64, common: Option<u64>, out: &mut Vec<u8>) {
    let Some(common) = common else { return lanes::pack(codes, max_code, |code| code, out) };
    let rows = simd::select(codes, 0, move |code| code != common);
    wire::put_u64(common, out);
    wire::put_u64(rows.len() as u64, out);
    lanes::pack(&rows, codes.len() as u64 - 1, u64::from, out);
    lanes::pack(&rows, max_code, |row| codes[row as usize], out);
}

impl<'a> Codes<'a> {
    pub fn parse_sparse(
        reader: &mut Reader<'a>,
        rows: usize,
        expanded: &'a OnceCell<Vec<u8>>,
    ) -> Result<Self> {
        let (common, exceptions) = (reader.u64()?, reader.count()?);
        let (exception_rows, exception_codes) =
            (reader.lanes(exceptions)?, reader.lanes(exceptions)?);
        let sparse = Sparse { common, exceptions, exception_rows, exception_codes, rows, expanded };
        Ok(Self::Sparse(sparse))
    }

    #[inline]
    pub fn lanes(&self) -> Lanes<'a> {
        match self {
            Self::Dense(lanes) => *lanes,
            Self::Sparse(sparse) => sparse
                .exception_codes
                .of_same_width(sparse.expanded.get_or_init(|| sparse.expand())),
        }
    }

    /// The rows whose code is in `low..=high`, or else those whose code is not.
    pub fn between(&self, low: u64, high: u64, inside: bool, rows: &Rows) -> Rows {
        let select = |lanes: Lanes<'_>, rows: &Rows| {
            with_lanes!(lanes, |lanes| rows.select(lanes, move |code| {
                let narrow = code.narrow();
                ((narrow >= code.sibling(low)) & (narrow <= code.sibling(high))) == inside
            }))
        };
        self.select(rows, |code| (low..=high).contains(&code) == inside, select)
    }

    /// The rows whose code is marked in `passes`.
    pub fn marked(&self, passes: &[bool], rows: &Rows) -> Rows {
        let select = |lanes: Lanes<'_>, rows: &Rows| {
            with_lanes!(lanes, |lanes| rows.select(lanes, |code| passes[code.get() as usize]))
        };
        self.select(rows, |code| passes[code as usize], select)
    }

    /// Looks only at the exceptions, if no other row can pass.
    pub fn select(
        &self,
        rows: &Rows,
        passes: impl Fn(u64) -> bool,
        select: impl Fn(Lanes<'_>, &Rows) -> Rows,
    ) -> Rows {
        match (self, rows) {
            (Self::Sparse(sparse), Rows::Range(range)) if !passes(sparse.common) => {
                let passed =
                    select(sparse.exception_codes, &Rows::Range(sparse.exceptions_in(range)));
                Rows::List(with_lanes!(sparse.exception_rows, |rows| passed
                    .map(rows, |row| row.get() as u32)))
            }
            _ => select(self.lanes(), rows),
        }
    }
}

impl Sparse<'_> {
    /// Passes `visit` each row among `rows` that lacks the common code, and its own.
    #[inline]
    pub fn for_each_exception(&self, rows: &Range<usize>, mut visit: impl FnMut(usize, u64)) {
        let among = self.exceptions_in(rows);
        with_lanes!(self.exception_rows, |rows| with_lanes!(self.exception_codes, |codes| {
            for (row, code) in rows[among.clone()].iter().zip(&codes[among]) {
                visit(row.get() as usize, code.get());
            }
        }));
    }

    fn exceptions_in(&self, rows: &Range<usize>) -> Range<usize> {
        let before = |row: usize| match row {
            0 => 0,
            _ if row == self.rows => self.exceptions,
            _ => partition_point(self.exceptions, |at| self.exception_rows.get(at) < row as u64),
        };
        before(rows.start)..before(rows.end)
    }

    fn expand(&self) -> Vec<u8> {
        fn fill<const N: usize>(sparse: &Sparse<'_>, codes: &[[u8; N]]) -> Vec<u8>
        where
            [u8; N]: Lane,
        {
            let mut all = [<[u8; N]>::from_u64(sparse.common)].repeat(sparse.rows);
            with_lanes!(sparse.exception_rows, |rows| {
                rows.iter().zip(codes).for_each(|(row, &code)| all[row.get() as usize] = code);
            });
            all.into_flattened()
        }
        with_lanes!(self.exception_codes, |codes| fill(self, codes))
    }
}
