//! Byte strings in one allocation.

use std::mem::MaybeUninit;

#[derive(Clone, Debug)]
pub struct Strings {
    /// Starts with 0, so string `i` is `offsets[i]..offsets[i + 1]`.
    offsets: Vec<usize>,
    data: Vec<u8>,
}

impl Default for Strings {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl Strings {
    pub fn with_capacity(strings: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(strings + 1);
        offsets.push(0);
        Self { offsets, data: Vec::with_capacity(bytes) }
    }

    /// `offsets` start at 0 and end at the length of `data`.
    pub fn from_parts(offsets: Vec<usize>, data: Vec<u8>) -> Self {
        assert_eq!((offsets.first(), offsets.last()), (Some(&0), Some(&data.len())));
        Self { offsets, data }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.offsets[index]..self.offsets[index + 1]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub fn into_parts(self) -> (Vec<usize>, Vec<u8>) {
        (self.offsets, self.data)
    }

    pub fn heap_bytes(&self) -> usize {
        self.data.capacity() + self.offsets.capacity() * size_of::<usize>()
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.push_with(|data| data.extend_from_slice(bytes));
    }

    /// Adds the string that `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.data);
        self.offsets.push(self.data.len());
    }

    /// Adds the strings that `write` puts end to end in spare bytes, of which it gets `slack` too many.
    ///
    /// # Safety
    ///
    /// `write` must initialise as many bytes as it returns.
    #[inline]
    #[allow(unsafe_code, reason = "codecs write into uninitialised memory")]
    pub unsafe fn extend_in_place(
        &mut self,
        lengths: impl Iterator<Item = usize>,
        slack: usize,
        write: impl FnOnce(&mut [MaybeUninit<u8>]) -> usize,
    ) {
        let (start, mut end) = (self.data.len(), self.data.len());
        self.offsets.extend(lengths.map(|length| {
            end += length;
            end
        }));
        self.data.reserve(end - start + slack);
        assert_eq!(write(self.data.spare_capacity_mut()), end - start);
        // SAFETY: the caller promises that these bytes are initialised.
        unsafe { self.data.set_len(end) };
    }

    /// Adds strings that lie end to end in `data`.
    pub(crate) fn extend_joined(&mut self, lengths: &[i64], data: &[u8]) {
        let mut end = self.data.len();
        self.offsets.extend(lengths.iter().map(|&length| {
            end += length as usize;
            end
        }));
        self.data.extend_from_slice(data);
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Strings {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = items.into_iter();
        let mut strings = Self::with_capacity(items.size_hint().0, 0);
        items.for_each(|item| strings.push(item.as_ref()));
        strings
    }
}
