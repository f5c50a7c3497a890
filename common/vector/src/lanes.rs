//! Unsigned integers packed at 0, 1, 2, 4 or 8 little-endian bytes each.
//!
//! Whole bytes cost some space against bit-packing. In return a lane is compared, gathered and
//! searched where it lies, with no unpacking step and no alignment.

use crate::{Error, Result, simd};

/// The fewest bytes that hold every value up to `max`.
pub fn width_for(max: u64) -> usize {
    match max {
        0 => 0,
        1..=0xff => 1,
        0x100..=0xffff => 2,
        0x1_0000..=0xffff_ffff => 4,
        _ => 8,
    }
}

/// One packed integer.
pub trait Lane: Copy {
    /// The integer of the same width, in which comparisons fill a vector register best.
    type Narrow: Copy + Ord;
    fn narrow(self) -> Self::Narrow;
    fn get(self) -> u64;
    /// Truncates.
    fn from_u64(value: u64) -> Self;
    /// The lane of the same width that holds `value`, truncated.
    #[inline(always)]
    fn sibling(self, value: u64) -> Self::Narrow {
        Self::from_u64(value).narrow()
    }
}

macro_rules! lane {
    ($($width:literal => $narrow:ty),*) => {$(
        impl Lane for [u8; $width] {
            type Narrow = $narrow;
            #[inline(always)]
            fn narrow(self) -> $narrow {
                <$narrow>::from_le_bytes(self)
            }
            #[inline(always)]
            fn get(self) -> u64 {
                self.narrow().into()
            }
            #[inline(always)]
            fn from_u64(value: u64) -> Self {
                (value as $narrow).to_le_bytes()
            }
        }
    )*};
}
lane!(1 => u8, 2 => u16, 4 => u32, 8 => u64);

impl Lane for [u8; 0] {
    type Narrow = u8;
    #[inline(always)]
    fn narrow(self) -> u8 {
        0
    }
    #[inline(always)]
    fn get(self) -> u64 {
        0
    }
    #[inline(always)]
    fn from_u64(_: u64) -> Self {
        []
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Lanes<'a> {
    Zero(&'a [[u8; 0]]),
    One(&'a [[u8; 1]]),
    Two(&'a [[u8; 2]]),
    Four(&'a [[u8; 4]]),
    Eight(&'a [[u8; 8]]),
}

/// Runs `body` with `slice` bound to the lanes at their own width.
#[macro_export]
macro_rules! with_lanes {
    ($lanes:expr, |$slice:ident| $body:expr) => {
        match $lanes {
            $crate::lanes::Lanes::Zero($slice) => $body,
            $crate::lanes::Lanes::One($slice) => $body,
            $crate::lanes::Lanes::Two($slice) => $body,
            $crate::lanes::Lanes::Four($slice) => $body,
            $crate::lanes::Lanes::Eight($slice) => $body,
        }
    };
}

/// Takes no memory.
static ZEROS: [[u8; 0]; u32::MAX as usize] = [[]; u32::MAX as usize];

impl<'a> Lanes<'a> {
    /// `bytes` holds `count` lanes of `width` bytes.
    pub(crate) fn new(width: usize, count: usize, bytes: &'a [u8]) -> Result<Self> {
        Ok(match width {
            0 => Self::Zero(ZEROS.get(..count).ok_or(Error::Malformed)?),
            1 => Self::One(bytes.as_chunks().0),
            2 => Self::Two(bytes.as_chunks().0),
            4 => Self::Four(bytes.as_chunks().0),
            8 => Self::Eight(bytes.as_chunks().0),
            _ => return Err(Error::Malformed),
        })
    }

    /// `bytes` as lanes of this width, which is not 0.
    pub fn of_same_width<'b>(&self, bytes: &'b [u8]) -> Lanes<'b> {
        match self {
            Self::Zero(_) | Self::One(_) => Lanes::One(bytes.as_chunks().0),
            Self::Two(_) => Lanes::Two(bytes.as_chunks().0),
            Self::Four(_) => Lanes::Four(bytes.as_chunks().0),
            Self::Eight(_) => Lanes::Eight(bytes.as_chunks().0),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        with_lanes!(self, |lanes| lanes[index].get())
    }
}

/// Appends the width that `max` needs, then `value` of each item at that width.
pub fn pack<T: Copy>(items: &[T], max: u64, value: impl Fn(T) -> u64, out: &mut Vec<u8>) {
    let width = width_for(max);
    out.push(width as u8);
    let start = out.len();
    out.resize(start + items.len() * width, 0);
    let out = &mut out[start..];
    macro_rules! fill {
        ($width:literal) => {
            simd::update(out.as_chunks_mut::<$width>().0, items, move |_, item| {
                Lane::from_u64(value(item))
            })
        };
    }
    match width {
        0 => {}
        1 => fill!(1),
        2 => fill!(2),
        4 => fill!(4),
        _ => fill!(8),
    }
}
