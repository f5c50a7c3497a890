use std::{ops::Range, sync::Arc};

use anyhow::bail;
use arrow::{
    array::{ArrayRef, AsArray, Int64Array},
    datatypes::Int64Type,
};
use futures::TryStreamExt;

use super::*;

fn numbers(range: Range<i64>, batch_rows: usize) -> Part {
    Box::new(move |emit| {
        Vec::from_iter(range).chunks(batch_rows).try_for_each(|chunk| {
            let column: ArrayRef = Arc::new(Int64Array::from(chunk.to_vec()));
            emit(RecordBatch::try_from_iter([("n", column)])?)
        })
    })
}

fn all(parts: Vec<Part>) -> Parts {
    Box::new(|emit| parts.into_iter().try_for_each(emit))
}

#[tokio::test]
async fn tiny_and_huge_batches_become_even_messages_in_order() {
    let parts = vec![numbers(0..300_000, 100), numbers(300_000..3_000_000, usize::MAX)];
    let messages: Vec<Bytes> = encode(all(parts)).try_collect().await.unwrap();

    assert!((12..32).contains(&messages.len()), "{}", messages.len());
    assert!(messages.iter().all(|message| message.len() <= MAX_MESSAGE_BYTES));
    let batches = messages.into_iter().flat_map(|message| ipc::decode(message).unwrap());
    let values =
        batches.flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec());
    assert!(values.eq(0..3_000_000));
}

#[tokio::test]
async fn a_part_that_fails_or_panics_fails_the_stream() {
    let broken: [Part; 2] = [Box::new(|_| bail!("broken")), Box::new(|_| panic!("broken"))];
    for part in broken {
        let parts = vec![numbers(0..10, 10), part, numbers(10..20, 10)];
        let error = encode(all(parts)).try_collect::<Vec<_>>().await.unwrap_err();
        assert!(format!("{error:#}").contains("broken"));
    }
}
