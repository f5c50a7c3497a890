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
