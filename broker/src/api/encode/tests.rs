use arrow::{
    array::{
        Date32Array, Decimal128Array, Int8Array, ListArray, NullArray, StringArray,
        StringViewArray, UInt64Array,
    },
    datatypes::Int32Type,
};
use tamis_common::ipc;
use tamis_proto::v1::{Encoding, Value, ValueList, value::Kind};

use super::*;

fn batch_of(column: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("x", Arc::new(column) as ArrayRef)]).unwrap()
}

fn kinds(column: impl Array + 'static) -> Vec<Kind> {
    let rows = rows::of(&batch_of(column)).unwrap();
    rows.into_iter().map(|mut row| row.values.remove(0).kind.unwrap()).collect()
}

#[test]
fn values_keep_their_kind_and_every_digit() {
    let null = || Kind::Null(true);
    assert_eq!(kinds(Int8Array::from(vec![Some(-3), None])), [Kind::Int(-3), null()]);
    assert_eq!(kinds(UInt64Array::from(vec![u64::MAX])), [Kind::Uint(u64::MAX)]);
    assert_eq!(kinds(NullArray::new(1)), [null()]);
    let dates = Date32Array::from(vec![Some(1), None]);
    assert_eq!(kinds(dates), [Kind::Text("1970-01-02".into()), null()]);
    let decimals = Decimal128Array::from(vec![-1050]).with_precision_and_scale(9, 2).unwrap();
    assert_eq!(kinds(decimals), [Kind::Text("-10.50".into())]);
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None]), None]);
    let values = [Kind::Int(1), null()].map(|kind| Value { kind: Some(kind) }).into();
    assert_eq!(kinds(lists), [Kind::List(ValueList { values }), null()]);
}

#[test]
fn messages_fit_however_uneven_the_rows() {
    let texts = || (0..2000).map(|row| "x".repeat(if row < 40 { 10_000 } else { 13 }));
    let plain = batch_of(StringArray::from_iter_values(texts()));
    for batch in [plain, batch_of(StringViewArray::from_iter_values(texts()))] {
        for encoding in [Encoding::Rows, Encoding::Arrow] {
            let mut rows = 0;
            for (piece, _) in cut(batch.clone(), encoding, 20_000) {
                for message in messages(&batch.schema(), vec![piece], encoding, 40_000).unwrap() {
                    assert!(message.encoded_len() <= 40_000);
                    rows += match encoding {
                        Encoding::Rows => message.rows.len(),
                        Encoding::Arrow => ipc::decode(message.arrow_ipc).unwrap()[0].num_rows(),
                    };
                }
            }
            assert_eq!(rows, 2000);
        }
    }
}

#[test]
fn no_rows_still_carry_the_schema() {
    let schema = batch_of(Int8Array::from(vec![1])).schema();
    let message = messages(&schema, Vec::new(), Encoding::Arrow, 1000).unwrap().remove(0);
    assert_eq!(ipc::decode(message.arrow_ipc).unwrap(), [RecordBatch::new_empty(schema)]);
}
