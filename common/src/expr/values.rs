//! Literals and operands on the wire.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::DataType,
};
use tamis_proto::internal::Values;
use tamis_vector::{Kind, Vector, wire::Reader};

use super::malformed;
use crate::{Error, Result, ipc};

pub fn encode_values(values: &ArrayRef) -> Result<Values> {
    let count = u32::try_from(values.len())
        .map_err(|_| Error::TooLarge("a list holds too many values".into()))?;
    let data = if Kind::of(values.data_type()).is_ok() {
        let mut data = Vec::new();
        Vector::from_arrow(values)?.encode(0..values.len(), &mut data);
        data.into()
    } else {
        ipc::encode(&RecordBatch::try_from_iter([("values", Arc::clone(values))])?)?
    };
    Ok(Values { r#type: values.data_type().to_string(), count, data })
}

pub fn decode_values(values: &Values) -> Result<ArrayRef> {
    match parse_type(&values.r#type) {
        Ok(data_type) if Kind::of(&data_type).is_ok() => {
            Ok(Reader(&values.data).vector(values.count as usize)?.to_arrow(&data_type)?)
        }
        _ => {
            let batches = ipc::decode(values.data.clone())?;
            batches.first().and_then(|batch| batch.columns().first()).cloned().ok_or_else(malformed)
        }
    }
}

/// Reads a type as Arrow prints it.
pub fn parse_type(name: &str) -> Result<DataType> {
    // Operands are decoded on every run, so their usual types skip Arrow's parser.
    Ok(match name {
        "Int32" => DataType::Int32,
        "Int64" => DataType::Int64,
        "Utf8" => DataType::Utf8,
        other => other.parse()?,
    })
}

pub(crate) fn operand_at(operands: &[ArrayRef], number: u32) -> Result<&ArrayRef> {
    operands
        .get(number as usize)
        .ok_or_else(|| Error::Internal(format!("the run has no operand {number}")))
}
