//! The side of a comparison that is the same for every row.

use std::sync::Arc;

use arrow::{
    array::ArrayRef,
    compute::{CastOptions, cast_with_options},
    datatypes::DataType,
};
use tamis_proto::internal::{Expr, expr::Kind};

use crate::{
    Result,
    expr::{decode_values, malformed, operand_at, parse_type},
};

#[derive(Clone, Debug)]
pub(super) enum Constant {
    Literal(ArrayRef),
    Operand(u32),
    Cast(Box<Constant>, DataType),
}

impl Constant {
    pub fn is(expr: &Expr) -> bool {
        match &expr.kind {
            Some(Kind::Literal(_) | Kind::Operand(_)) => true,
            Some(Kind::Cast(cast)) => {
                !cast.null_on_error && cast.value.as_deref().is_some_and(Self::is)
            }
            _ => false,
        }
    }

    pub fn new(expr: &Expr) -> Result<Self> {
        Ok(match &expr.kind {
            Some(Kind::Literal(values)) => Self::Literal(decode_values(values)?),
            Some(Kind::Operand(number)) => Self::Operand(*number),
            Some(Kind::Cast(cast)) => {
                let value = Self::new(cast.value.as_deref().ok_or_else(malformed)?)?;
                Self::Cast(Box::new(value), parse_type(&cast.r#type)?)
            }
            _ => return Err(malformed()),
        })
    }

    pub fn values(&self, data_type: &DataType, operands: &[ArrayRef]) -> Result<ArrayRef> {
        let values = match self {
            Self::Literal(values) => Arc::clone(values),
            Self::Operand(number) => Arc::clone(operand_at(operands, *number)?),
            Self::Cast(value, to) => value.values(to, operands)?,
        };
        if values.data_type() == data_type {
            return Ok(values);
        }
        let options = CastOptions { safe: false, ..CastOptions::default() };
        Ok(cast_with_options(&values, data_type, &options)?)
    }
}
