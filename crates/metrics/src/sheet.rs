//! One scrape. It is filled anew each time, so the series of whatever was deleted are gone.

use std::fmt::{self, Debug};

use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, prometheus_text, text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};

pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    OpenMetrics,
    Prometheus,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Prometheus => prometheus_text::CONTENT_TYPE,
        }
    }
}

pub struct Sheet {
    format: Format,
    registry: Registry,
}

impl Sheet {
    pub fn new(format: Format) -> Self {
        let registry = Registry::default();
        Self { format, registry }
    }

    /// A gauge without labels.
    pub fn value(&mut self, name: &str, help: &str, value: f64) {
        self.gauges(name, help, [(Labels::new(), value)]);
    }

    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.add(name, help, MetricType::Gauge, rows, ConstGauge::new);
    }

    /// The name ends in `_total`.
    pub fn counters(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        // The encoder adds the suffix.
        let name = name.trim_end_matches("_total");
        self.add(name, help, MetricType::Counter, rows, ConstCounter::new);
    }

    pub fn histograms(&mut self, name: &str, help: &str, rows: Vec<(Labels, Histogram)>) {
        self.add(name, help, MetricType::Histogram, rows, |same| same);
    }

    fn add<V, M: EncodeMetric + Debug + Send + Sync + 'static>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        rows: impl IntoIterator<Item = (Labels, V)>,
        metric: fn(V) -> M,
    ) {
        let rows = rows.into_iter();
        let rows: Vec<_> = rows
            .map(|(labels, value)| (labels, metric(value)))
            .collect();
        if !rows.is_empty() {
            self.registry.register(name, help, Series { kind, rows });
        }
    }

    pub fn into_text(self) -> String {
        let mut all = String::new();
        match self.format {
            Format::OpenMetrics => text::encode(&mut all, &self.registry),
            Format::Prometheus => prometheus_text::encode(&mut all, &self.registry),
        }
        .expect("a string takes any text");
        all
    }
}

#[derive(Debug)]
struct Series<M> {
    kind: MetricType,
    rows: Vec<(Labels, M)>,
}

impl<M: EncodeMetric> EncodeMetric for Series<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        match &self.rows[..] {
            [(labels, only)] if labels.is_empty() => only.encode(encoder),
            rows => (rows.iter())
                .try_for_each(|(labels, metric)| metric.encode(encoder.encode_family(labels)?)),
        }
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}
