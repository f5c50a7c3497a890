//! A JSON writer in which `null` means NULL and nothing else.

use std::{fmt::Debug, io::Write, sync::Arc};

use arrow::{
    array::{Array, AsArray},
    datatypes::{FieldRef, Float32Type, Float64Type},
    error::ArrowError,
    json::{
        ArrayWriter, WriterBuilder,
        writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder},
    },
};

pub fn writer<W: Write>(destination: W) -> ArrayWriter<W> {
    let builder = WriterBuilder::new().with_explicit_nulls(true);
    builder.with_encoder_factory(Arc::new(FloatEncoders)).build(destination)
}

/// JSON has no NaN or infinity, and Arrow would write `null`. These write them as strings.
#[derive(Debug)]
struct FloatEncoders;

impl EncoderFactory for FloatEncoders {
    fn make_default_encoder<'a>(
        &self,
        _field: &'a FieldRef,
        array: &'a dyn Array,
        _options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> =
            if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
                Box::new(Floats(floats.values()))
            } else if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
                Box::new(Floats(floats.values()))
            } else {
                return Ok(None);
            };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

struct Floats<'a, T>(&'a [T]);

impl<T: Copy + Into<f64> + Debug> Encoder for Floats<'_, T> {
    fn encode(&mut self, row: usize, json: &mut Vec<u8>) {
        let float = self.0[row];
        let quote = if float.into().is_finite() { "" } else { "\"" };
        json.extend_from_slice(format!("{quote}{float:?}{quote}").as_bytes());
    }
}
