//! Run-time CPU dispatch, and the selection kernel that all filters share.

use std::mem::MaybeUninit;

/// Compiles its body once per instruction set, and runs the best that this CPU has.
///
/// The body moves what it uses, and should be plain loops over slices: whatever it calls without
/// inlining is compiled for the baseline CPU only.
#[macro_export]
macro_rules! vectorised {
    ($($body:tt)*) => {
        $crate::simd::dispatch(#[inline(always)] move || { $($body)* })
    };
}

#[doc(hidden)]
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt",
))]
pub fn dispatch<R, F: FnOnce() -> R>(kernel: F) -> R {
    kernel()
}

/// Hints that `items[index]` will be needed soon. Any index is harmless.
#[inline(always)]
#[allow(unsafe_code, reason = "the prefetch instruction has no safe wrapper")]
pub fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, index);
}

/// Starts reading all of `items` into the cache, which is quicker than missing them one by one.
pub fn prefetch_all<T>(items: &[T]) {
    (0..items.len())
        .step_by(64usize.div_ceil(size_of::<T>()))
        .for_each(|index| prefetch(items, index));
}

/// For each byte, the positions of its set bits.
static BIT_POSITIONS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut bit, mut found) = (0, 0);
        while bit < 8 {
            if byte >> bit & 1 == 1 {
                table[byte][found] = bit;
                found += 1;
            }
            bit += 1;
        }
        byte += 1;
    }
    table
};

/// Multiplying eight bytes of 0 or 1 by this gathers them as the bits of the top byte.
const GATHER_FLAGS: u64 = 0x0102_0408_1020_4080;

/// Returns `first` plus the position of each item that passes, without a branch per item.
pub fn select<T: Copy>(items: &[T], first: u32, passes: impl Fn(T) -> bool) -> Vec<u32> {
    let mut selected = Vec::with_capacity(items.len());
    let out = &mut selected;
    vectorised! {
        let (groups, rest) = items.as_chunks::<64>();
        let mut base = first;
        let mut found = [0u32; 72];
        for group in groups {
            let mut flags = [0u8; 64];
            for (flag, item) in flags.iter_mut().zip(group) {
                *flag = u8::from(passes(*item));
            }
            if flags != [0; 64] {
                let mut count = 0;
                for (eight, start) in flags.as_chunks::<8>().0.iter().zip((base..).step_by(8)) {
                    let bits = (u64::from_le_bytes(*eight).wrapping_mul(GATHER_FLAGS) >> 56) as u8;
                    let positions = &BIT_POSITIONS[usize::from(bits)];
                    for (slot, position) in found[count..count + 8].iter_mut().zip(positions) {
                        *slot = start + position;
                    }
                    count += bits.count_ones() as usize;
                }
                out.extend_from_slice(&found[..count]);
            }
            base += 64;
        }
        out.extend((base..).zip(rest).filter(|(_, item)| passes(**item)).map(|(row, _)| row));
    }
    selected
}

/// Applies `f` to each item.
#[allow(unsafe_code, reason = "clearing the result first would double the stores")]
pub fn map<T: Copy, U: Copy>(items: &[T], f: impl Fn(T) -> U) -> Vec<U> {
    let mut mapped = Vec::with_capacity(items.len());
    update(mapped.spare_capacity_mut(), items, move |_, item| MaybeUninit::new(f(item)));
    // SAFETY: `update` has written one value for each item.
    unsafe { mapped.set_len(items.len()) };
    mapped
}

/// Replaces each target by `f` of itself and the item at the same position.
pub fn update<T: Copy, U: Copy>(targets: &mut [U], items: &[T], f: impl Fn(U, T) -> U) {
    vectorised! {
        for (target, item) in targets.iter_mut().zip(items) {
            *target = f(*target, *item);
        }
    }
}

/// Like [`update`], with the entry of `table` that each item stands for. An index past the end reads
/// the last entry, which spares the loop a branch. Scalar loads beat the gather instructions.
#[inline]
pub fn update_by_lookup<T: Copy, E: Copy, U: Copy>(
    targets: &mut [U],
    items: &[T],
    table: &[E],
    index_of: impl Fn(T) -> usize,
    f: impl Fn(U, E) -> U,
) {
    let Some(last) = table.len().checked_sub(1) else { return };
    for (target, item) in targets.iter_mut().zip(items) {
        *target = f(*target, table[index_of(*item).min(last)]);
    }
}

/// Marks each position but the first whose item differs from the one before.
pub fn mark_changes<T: Copy, U: Eq>(marks: &mut [bool], items: &[T], value: impl Fn(T) -> U) {
    vectorised! {
        for ((mark, item), before) in marks[1..].iter_mut().zip(&items[1..]).zip(items) {
            *mark |= value(*item) != value(*before);
        }
    }
}

pub fn gather<T: Copy + Default>(items: &[T], positions: &[u32]) -> Vec<T> {
    positions.iter().map(|&position| items[position as usize]).collect()
}

/// The least and greatest word, or `(i64::MAX, i64::MIN)` if there are none.
pub fn min_max(words: &[i64]) -> (i64, i64) {
    vectorised! {
        let (mut min, mut max) = (i64::MAX, i64::MIN);
        for &word in words {
            min = min.min(word);
            max = max.max(word);
        }
        (min, max)
    }
}

/// Adds the halves apart, so that no lane can overflow within a batch.
pub fn sum(words: &[i64]) -> i128 {
    vectorised! {
        let (mut high, mut low) = (0i64, 0i64);
        for word in words {
            high += word >> 32;
            low += word & 0xffff_ffff;
        }
        (i128::from(high) << 32) + i128::from(low)
    }
}
