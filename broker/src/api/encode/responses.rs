//! The messages of `tamis.v1.QueryService`.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::DataType,
};
use tamis_common::{Result, ipc};
use tamis_proto::v1::{Column, Encoding, QueryResponse};

use super::{VALUE_WEIGHT, Wire, rows, with_columns};
use crate::{api::running::Running, sql::type_name};

impl Wire for Encoding {
    type Message = QueryResponse;

    fn value_weight(self) -> usize {
        if self == Self::Rows { VALUE_WEIGHT } else { 0 }
    }

    fn encode(self, batch: &RecordBatch) -> Result<QueryResponse> {
        let mut message = QueryResponse::default();
        match self {
            Self::Rows => message.rows = rows::of(batch)?,
            Self::Arrow => message.arrow_ipc = ipc::encode(&compact(batch)?)?,
        }
        Ok(message)
    }

    fn begin(self, running: &mut Running, messages: &mut Vec<QueryResponse>) {
        let Some(first) = messages.first_mut() else { return };
        first.versions = running.take_versions();
        first.columns = (running.schema().fields().iter())
            .map(|it| Column { name: it.name().clone(), r#type: type_name(it.data_type()) })
            .collect();
    }

    fn end(self, running: &Running, messages: &mut Vec<QueryResponse>) {
        let last = messages.pop().unwrap_or_default();
        messages.push(QueryResponse { stats: Some(running.stats()), ..last });
    }
}

/// Arrow writes all the buffers behind a view array, whichever rows it holds.
fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    with_columns(
        batch.schema_ref(),
        batch.columns().iter().map(compact).collect(),
        batch.num_rows(),
    )
}
