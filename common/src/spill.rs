//! A query's temporary file. It has no name, so it goes away however the process ends.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tamis_aggregate::Spill;

#[derive(Default)]
pub(crate) struct SpillFile {
    file: OnceLock<io::Result<File>>,
    length: AtomicU64,
}

impl SpillFile {
    fn file(&self) -> io::Result<&File> {
        let file = self.file.get_or_init(tempfile::tempfile).as_ref();
        file.map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }
}

impl Spill for SpillFile {
    fn write(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let start = self.length.fetch_add(bytes.len() as u64, Relaxed);
        self.file()?.write_all_at(bytes, start)?;
        Ok(start..start + bytes.len() as u64)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file()?.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }

    fn bytes_written(&self) -> u64 {
        self.length.load(Relaxed)
    }
}
