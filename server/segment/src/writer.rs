//! Builds a segment file. Columns are encoded independently, so callers can do it in parallel.

use tamis_vector::Zones;

use crate::{
    ColumnIndex, EncodedColumn, Footer, column::segment_ranges, footer::Extent, membership,
};

pub struct FileWriter {
    segment_rows: usize,
    segment_starts: Vec<i64>,
    block_starts: Vec<i64>,
    /// For each column, its blocks.
    columns: Vec<Vec<EncodedColumn>>,
}

impl FileWriter {
    pub fn new(columns: usize, segment_rows: usize) -> Self {
        let columns = (0..columns).map(|_| Vec::new()).collect();
        Self { segment_rows, segment_starts: vec![0], block_starts: vec![0], columns }
    }

    pub fn push_block(&mut self, rows: usize, columns: Vec<EncodedColumn>) {
        let first_row = self.segment_starts[self.segment_starts.len() - 1];
        let ends = segment_ranges(rows, self.segment_rows).map(|rows| first_row + rows.end as i64);
        self.segment_starts.extend(ends);
        self.block_starts.push(self.segment_starts.len() as i64 - 1);
        self.columns.iter_mut().zip(columns).for_each(|(blocks, column)| blocks.push(column));
    }

    /// At least one block must have been pushed.
    pub fn finish(self) -> (Vec<u8>, Footer) {
        let Self { segment_starts, block_starts, columns, .. } = self;
        let size_bytes = columns.iter().flatten().map(EncodedColumn::size_bytes).sum();
        let mut bytes = Vec::with_capacity(size_bytes);
        let index = |mut blocks: Vec<EncodedColumn>| {
            // A lone block serves for the file, and one without a filter could hold anything.
            let digests: Option<Vec<_>> =
                blocks.iter_mut().map(|block| block.filters.digests.take()).collect();
            let digests =
                digests.filter(|blocks| blocks.len() > 1).map(|blocks| membership::merged(&blocks));
            let file_filter =
                Extent::append(&membership::encode([digests].into_iter()), &mut bytes);
            let kind = blocks[0].zones.kind();
            // A column's block filters lie together, since a lookup reads them all.
            let mut append = |part: fn(&EncodedColumn) -> &[u8]| {
                blocks.iter().map(|block| Extent::append(part(block), &mut bytes)).collect()
            };
            ColumnIndex {
                block_filters: append(|block| &block.filters.block),
                segment_filters: append(|block| &block.filters.segments),
                chunks: append(|block| &block.chunk),
                block_zones: Zones::new(
                    kind,
                    blocks.iter().map(|b| b.zones.union(0..b.zones.len())),
                ),
                segment_zones: Zones::new(kind, blocks.iter().flat_map(|block| block.zones.iter())),
                block_totals: blocks.iter().map(|block| block.total).collect(),
                file_filter,
            }
        };
        let columns = columns.into_iter().map(index).collect();
        let footer = Footer { segment_starts, block_starts, columns, absent: Default::default() };
        footer.append_to(&mut bytes);
        (bytes, footer)
    }
}
