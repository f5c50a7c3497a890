//! Counters and gauges that OpenTelemetry reads when it exports. Counting is one atomic addition,
//! and every series starts at zero, so that its first increase shows in a rate.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Histogram, Meter},
};

/// From a lookup's shortest phase to twice the default deadline.
const BUCKET_SECONDS: [f64; 20] = [
    0.000_025, 0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1,
    0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
];

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }
}

type Reader = Box<dyn Fn() -> Option<u64> + Send + Sync>;

/// Zero until it follows something.
#[derive(Default)]
pub struct Gauge(OnceLock<Reader>);

impl Gauge {
    pub fn follow<T: Send + Sync + 'static>(&self, source: &Arc<T>, read: fn(&T) -> u64) {
        let source = Arc::downgrade(source);
        self.0.get_or_init(|| Box::new(move || source.upgrade().map(|source| read(&source))));
    }
}

/// A metric's name, unit and description.
pub struct About(pub &'static str, pub &'static str, pub &'static str);

impl About {
    pub fn count(self, meter: &Meter, count: &'static Count) {
        self.series(meter, vec![(count, Vec::new())]);
    }

    /// A series for each value of one attribute.
    pub fn counts<const N: usize>(
        self,
        meter: &Meter,
        counts: &'static [Count; N],
        key: &'static str,
        values: [&'static str; N],
    ) {
        let attributes = values.map(|value| vec![KeyValue::new(key, value)]);
        self.series(meter, counts.iter().zip(attributes).collect());
    }

    pub fn series(self, meter: &Meter, series: Vec<(&'static Count, Vec<KeyValue>)>) {
        let observe = move |observer: &dyn AsyncInstrument<u64>| {
            for (count, attributes) in &series {
                observer.observe(count.0.load(Relaxed), attributes);
            }
        };
        let counter = meter.u64_observable_counter(self.0).with_unit(self.1);
        counter.with_description(self.2).with_callback(observe).build();
    }

    pub fn gauge(self, meter: &Meter, gauge: &'static Gauge) {
        let observe = |observer: &dyn AsyncInstrument<u64>| {
            observer.observe(gauge.0.get().and_then(|read| read()).unwrap_or(0), &[]);
        };
        let builder = meter.u64_observable_gauge(self.0).with_unit(self.1);
        builder.with_description(self.2).with_callback(observe).build();
    }

    pub fn durations(self, meter: &Meter) -> Histogram<f64> {
        let histogram = meter.f64_histogram(self.0).with_unit(self.1).with_description(self.2);
        histogram.with_boundaries(BUCKET_SECONDS.into()).build()
    }
}
