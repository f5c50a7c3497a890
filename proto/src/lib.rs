//! The gRPC interfaces of Tamis.

/// What users call.
pub mod v1 {
    tonic::include_proto!("tamis.v1");

    /// The encoded descriptors that reflection serves.
    pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("public");
}

/// What brokers and servers say to each other.
pub mod internal {
    tonic::include_proto!("tamis.internal");
}

impl v1::ColumnDescription {
    /// Adds what was measured of the column in other files.
    pub fn add_usage(&mut self, other: Self) {
        self.data_bytes += other.data_bytes;
        self.hash_bytes += other.hash_bytes;
        self.filter_bytes += other.filter_bytes;
        for (encoding, blocks) in other.encodings {
            *self.encodings.entry(encoding).or_default() += blocks;
        }
    }
}
