//! One file of a load: its compression, its format, and the reader for that format.

use std::{
    io::{BufRead, BufReader, Read},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use arrow::datatypes::SchemaRef;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::{
    Part,
    columns::FileColumns,
    ipc::{self, IpcFile},
    options::{InputFormat, ReadOptions},
    parquet::ParquetFile,
    producer::{Emit, Producer},
    source::Source,
    text::{self, Survey, TextFile},
};

/// Holds a title, a header and enough rows to tell the delimiter.
pub const HEAD_BYTES: usize = 1 << 20;
const COMPRESSION_SUFFIXES: [&str; 4] = [".gz", ".gzip", ".zst", ".zstd"];

#[derive(Clone)]
pub struct InputFile {
    pub source: Source,
    pub contents: Contents,
}

#[derive(Clone)]
pub enum Contents {
    Text(Arc<TextFile>),
    Parquet(ParquetFile),
    Ipc(IpcFile),
}

impl InputFile {
    pub fn open(source: Source, options: &Arc<ReadOptions>) -> Result<Self> {
        let name = source.name.clone();
        Self::read_head(source, options).context(name)
    }

    fn read_head(mut source: Source, options: &Arc<ReadOptions>) -> Result<Self> {
        let mut start = BufReader::with_capacity(HEAD_BYTES, source.reader()?);
        let is_compressed = Compression::of(start.fill_buf()?).is_some();
        let mut head = Vec::new();
        decompressed(start)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        let format = options.input_format.map_or_else(|| format_of(&source.name, &head), Ok)?;
        if is_compressed && matches!(format, InputFormat::Parquet | InputFormat::Arrow) {
            // These are read from their end.
            source = Source::spool(&source.name, decompressed(source.buffered_reader()?)?)?;
        }
        let contents = match format {
            InputFormat::Parquet => Contents::Parquet(ParquetFile::open(&source)?),
            InputFormat::Arrow => Contents::Ipc(IpcFile::open(&source, &head)?),
            _ => Contents::Text(Arc::new(TextFile::open(&source.name, format, &head, options)?)),
        };
        Ok(Self { source, contents })
    }

    /// The columns of a file that knows their types.
    pub fn schema(&self) -> Option<&SchemaRef> {
        match &self.contents {
            Contents::Text(_) => None,
            Contents::Parquet(parquet) => Some(parquet.schema()),
            Contents::Ipc(ipc) => Some(&ipc.schema),
        }
    }

    pub fn surveys(&self, progress: &ProgressBar, emit: Emit<Producer<Survey>>) -> Result<()> {
        let Contents::Text(text) = &self.contents else { return Ok(()) };
        self.naming_errors(emit, |emit| text.surveys(self.text(progress)?, emit))
    }

    /// Reading all parts advances `progress` by the file's size.
    pub fn parts(
        &self,
        columns: &FileColumns,
        progress: &ProgressBar,
        emit: Emit<Part>,
    ) -> Result<()> {
        self.naming_errors(emit, |emit| match &self.contents {
            Contents::Text(text) => text.parts(self.text(progress)?, columns, emit),
            Contents::Parquet(parquet) => parquet.parts(columns, progress, emit),
            Contents::Ipc(ipc) => emit(ipc.part(columns, progress)),
        })
    }

    fn text(&self, progress: &ProgressBar) -> Result<Box<dyn Read>> {
        decompressed(progress.wrap_read(self.source.buffered_reader()?))
    }

    fn naming_errors<T: 'static>(
        &self,
        emit: Emit<Producer<T>>,
        read: impl FnOnce(Emit<Producer<T>>) -> Result<()>,
    ) -> Result<()> {
        let outcome = read(&mut |producer| {
            let name = self.source.name.clone();
            emit(Box::new(move |emit| producer(emit).context(name)))
        });
        outcome.context(self.source.name.clone())
    }
}

enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a frame to skip, with which parallel compressors start.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

fn decompressed(mut input: impl BufRead + 'static) -> Result<Box<dyn Read>> {
    Ok(match Compression::of(input.fill_buf()?) {
        Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(input)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(input)?),
        None => Box::new(input),
    })
}

fn format_of(name: &str, head: &[u8]) -> Result<InputFormat> {
    Ok(match head {
        // A page's header follows, which tells Parquet from a first column named PAR1.
        [b'P', b'A', b'R', b'1', 0x15, ..] => InputFormat::Parquet,
        _ if ipc::is_start(head) => InputFormat::Arrow,
        [b'P', b'K', 3, 4, ..] => {
            bail!("this is a zip archive or a workbook; unpack it, or save it as CSV")
        }
        _ => match format_by_name(name) {
            Some(format) => format,
            None if text::looks_like_json(head) => InputFormat::Json,
            None => InputFormat::Csv,
        },
    })
}

pub fn format_by_name(name: &str) -> Option<InputFormat> {
    let (_, extension) = without_compression(name).rsplit_once('.')?;
    Some(match extension.to_ascii_lowercase().as_str() {
        "parquet" | "parq" | "pq" => InputFormat::Parquet,
        "csv" => InputFormat::Csv,
        "tsv" | "tab" => InputFormat::Tsv,
        "json" | "jsonl" | "ndjson" => InputFormat::Json,
        "arrow" | "arrows" | "feather" | "ipc" => InputFormat::Arrow,
        _ => return None,
    })
}

/// A file's name without the endings that tell its format and compression.
pub fn stem(name: &str) -> &str {
    let name = without_compression(name);
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map_or(name, |(stem, _)| stem)
}

fn without_compression(name: &str) -> &str {
    let lower = name.to_ascii_lowercase();
    let suffix = COMPRESSION_SUFFIXES.iter().find(|suffix| lower.ends_with(**suffix));
    &name[..name.len() - suffix.map_or(0, |suffix| suffix.len())]
}
