//! A made-up request log, in time order and skewed like a real one. It is the same on every run.

use std::{ops::Range, sync::Arc};

use anyhow::Result;
use arrow::array::{
    ArrayRef, Decimal128Array, Int16Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use rand::{Rng, SeedableRng, rngs::SmallRng};

/// 2025-01-01 00:00:00.
const START_MILLIS: u64 = 1_735_689_600_000;
/// Makes ten million rows last a month.
const MILLIS_PER_ROW: u64 = 250;
const ROWS_PER_TRACE: u64 = 4;
const USERS: usize = 5_000_000;
const TENANTS: usize = 1000;
const MAX_LATENCY_MILLIS: usize = 5000;
const MAX_CENTS: usize = 100_000;
/// The share of requests that are purchases, and so have an amount.
const PURCHASE_SHARE: f64 = 0.2;
const SERVICES: [&str; 12] = [
    "gateway", "search", "catalog", "auth", "cart", "checkout", "payments", "shipping", "reviews",
    "email", "billing", "admin",
];
const COUNTRIES: [&str; 16] = [
    "US", "IN", "DE", "BR", "GB", "JP", "FR", "CA", "MX", "ES", "IT", "AU", "NL", "SE", "PL", "KE",
];

pub fn generate(rows: Range<u64>) -> Result<RecordBatch> {
    let random = &mut SmallRng::seed_from_u64(rows.start);
    let each = || rows.clone();
    let ts = TimestampMillisecondArray::from_iter_values(each().map(|row| millis(row, random)));
    let trace = Int64Array::from_iter_values(each().map(trace_id));
    let user = Int64Array::from_iter_values(each().map(|_| 1 + skewed(USERS, random) as i64));
    let tenant = Int32Array::from_iter_values(each().map(|_| 1 + skewed(TENANTS, random) as i32));
    let service = StringArray::from_iter_values(each().map(|_| pick(&SERVICES, random)));
    let country = StringArray::from_iter_values(each().map(|_| pick(&COUNTRIES, random)));
    let status = Int16Array::from_iter_values(each().map(|_| status(random)));
    let latency = each().map(|_| 1 + skewed(MAX_LATENCY_MILLIS, random) as i32);
    let latency = Int32Array::from_iter_values(latency);
    let amount = Decimal128Array::from_iter(each().map(|_| cents(random)));
    let columns: [(_, ArrayRef); 9] = [
        ("ts", Arc::new(ts)),
        ("trace_id", Arc::new(trace)),
        ("user_id", Arc::new(user)),
        ("tenant_id", Arc::new(tenant)),
        ("service", Arc::new(service)),
        ("country", Arc::new(country)),
        ("status", Arc::new(status)),
        ("latency_ms", Arc::new(latency)),
        ("amount", Arc::new(amount.with_precision_and_scale(12, 2)?)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Scattered over the whole range, so that min/max cannot find a trace.
pub fn trace_id(row: u64) -> i64 {
    /// 2^64 divided by the golden ratio, whose multiples spread evenly.
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    ((row / ROWS_PER_TRACE + 1).wrapping_mul(SCATTER) >> 1) as i64
}

fn millis(row: u64, random: &mut SmallRng) -> i64 {
    (START_MILLIS + row * MILLIS_PER_ROW + random.random_range(0..MILLIS_PER_ROW)) as i64
}

fn status(random: &mut SmallRng) -> i16 {
    match random.random_range(0..100) {
        0 => 500,
        1..4 => 404,
        4..10 => 304,
        _ => 200,
    }
}

fn cents(random: &mut SmallRng) -> Option<i128> {
    random.random_bool(PURCHASE_SHARE).then(|| 1 + skewed(MAX_CENTS, random) as i128)
}

fn pick(names: &[&'static str], random: &mut SmallRng) -> &'static str {
    names[skewed(names.len(), random)]
}

/// A number below `limit`, far more often a small one.
fn skewed(limit: usize, random: &mut SmallRng) -> usize {
    (random.random::<f64>().powi(3) * limit as f64) as usize
}
