//! Spans that are handed on explicitly, and are an empty `Option` for a request that is not traced.

use std::{collections::HashMap, sync::OnceLock, time::SystemTime};

use axum::http::HeaderMap;
use futures::FutureExt;
use opentelemetry::{
    Context, KeyValue, Value,
    propagation::TextMapPropagator,
    trace::{SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tamis_proto::v1::QueryStats;

use super::{Outcome, message_without_values};
use crate::{Error, Result};

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

/// Set if traces are exported.
pub(super) static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// The W3C trace context that came with a request, if a valid one did.
#[derive(Clone, Debug, Default)]
pub struct TraceParent(Option<Box<SpanContext>>);

impl TraceParent {
    pub fn of(headers: &HeaderMap) -> Self {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        text(TRACEPARENT).map(|parent| Self::parse(parent, text(TRACESTATE))).unwrap_or_default()
    }

    fn parse(parent: &str, state: Option<&str>) -> Self {
        let fields = [(TRACEPARENT, parent), (TRACESTATE, state.unwrap_or_default())];
        let fields = HashMap::from(fields.map(|(name, text)| (name.to_owned(), text.to_owned())));
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &fields);
        let parent = context.span().span_context().clone();
        Self(parent.is_valid().then(|| Box::new(parent)))
    }
}

/// Ends when it is dropped.
#[derive(Default)]
pub struct Span(Option<Box<Open>>);

struct Open {
    context: Context,
    is_sampled: bool,
    idle_since: Option<SystemTime>,
}

impl Span {
    /// A request's outermost span. With traces off, it still has the caller's trace id for logs.
    pub fn of_request(name: &'static str, parent: &TraceParent) -> Self {
        let parent = parent.0.as_deref().cloned();
        let context = parent.map(|parent| Context::new().with_remote_span_context(parent));
        match TRACER.get() {
            Some(_) => Self::start(name, SpanKind::Server, &context.unwrap_or_default()),
            None => context.map(Self::holding).unwrap_or_default(),
        }
    }

    /// Continues another process's [`Self::traceparent`]. An empty one starts no trace.
    pub fn continuing(name: &'static str, traceparent: &str) -> Self {
        if traceparent.is_empty() {
            return Self::default();
        }
        Self::of_request(name, &TraceParent::parse(traceparent, None))
    }

    pub fn child(&self, name: &'static str) -> Self {
        self.child_of_kind(name, SpanKind::Internal)
    }

    /// A child that stands for a call to another process.
    pub fn call(&self, name: &'static str) -> Self {
        self.child_of_kind(name, SpanKind::Client)
    }

    fn child_of_kind(&self, name: &'static str, kind: SpanKind) -> Self {
        self.sampled().map(|parent| Self::start(name, kind, parent)).unwrap_or_default()
    }

    fn start(name: &'static str, kind: SpanKind, parent: &Context) -> Self {
        let Some(tracer) = TRACER.get() else { return Self::default() };
        let span = tracer.build_with_context(SpanBuilder::from_name(name).with_kind(kind), parent);
        Self::holding(Context::new().with_span(span))
    }

    fn holding(context: Context) -> Self {
        let is_sampled = context.span().is_recording();
        Self(Some(Box::new(Open { context, is_sampled, idle_since: None })))
    }

    fn sampled(&self) -> Option<&Context> {
        self.0.as_ref().filter(|open| open.is_sampled).map(|open| &open.context)
    }

    pub fn is_sampled(&self) -> bool {
        self.sampled().is_some()
    }

    /// Ends with `work`, and fails if that does.
    pub fn around<T>(
        self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        work.map(move |result| result.inspect_err(|error| self.fail(error)))
    }

    /// Empty unless the span is sampled.
    pub fn traceparent(&self) -> String {
        let Some(context) = self.sampled() else { return String::new() };
        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(context, &mut fields);
        fields.remove(TRACEPARENT).unwrap_or_default()
    }

    pub fn trace_id(&self) -> Option<String> {
        self.0.as_ref().map(|open| open.context.span().span_context().trace_id().to_string())
    }

    pub fn set_text(&self, key: &'static str, text: &str) {
        self.set(key, || text.to_owned().into());
    }

    pub fn set_count(&self, key: &'static str, count: u64) {
        self.set(key, || Value::I64(count as i64));
    }

    fn set(&self, key: &'static str, value: impl FnOnce() -> Value) {
        if let Some(context) = self.sampled() {
            context.span().set_attribute(KeyValue::new(key, value()));
        }
    }

    pub fn set_stats(&self, stats: &QueryStats) {
        for (key, count) in [
            ("tamis.segments.total", stats.segments_total),
            ("tamis.segments.pruned_by_min_max", stats.segments_pruned_by_min_max),
            ("tamis.segments.pruned_by_bloom", stats.segments_pruned_by_bloom),
            ("tamis.segments.pruned_by_limit", stats.segments_pruned_by_limit),
            ("tamis.segments.scanned", stats.segments_scanned),
            ("tamis.rows.scanned", stats.rows_scanned),
            ("tamis.bytes.exchanged", stats.bytes_exchanged),
            ("tamis.bytes.spilled", stats.bytes_spilled),
            ("tamis.bytes.peak_memory", stats.peak_memory_bytes),
        ] {
            self.set_count(key, count);
        }
    }

    pub fn add_event(&self, name: &'static str, detail: &str) {
        if let Some(context) = self.sampled() {
            context.span().add_event(name, vec![KeyValue::new("tamis.detail", detail.to_owned())]);
        }
    }

    pub fn fail(&self, error: &Error) {
        self.fail_with(Outcome::of(Some(error)), message_without_values(error).as_deref());
    }

    pub fn fail_with(&self, outcome: Outcome, message: Option<&str>) {
        if let Some(context) = self.sampled() {
            self.set_text("error.type", outcome.name());
            context.span().set_status(Status::error(message.unwrap_or(outcome.name()).to_owned()));
        }
    }

    /// Says that the span ends here unless it is resumed: nobody knows yet which round is the last.
    pub fn pause(&mut self) {
        if let Some(open) = &mut self.0 {
            open.idle_since = Some(SystemTime::now());
        }
    }

    pub fn resume(&mut self) {
        if let Some(open) = &mut self.0 {
            open.idle_since = None;
        }
    }

    /// Ends a span whose owner lives on.
    pub fn end(&self) {
        if let Some(open) = self.0.as_ref().filter(|open| open.is_sampled) {
            open.context.span().end_with_timestamp(open.idle_since.unwrap_or_else(SystemTime::now));
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.end();
    }
}
