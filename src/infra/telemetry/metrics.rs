//! Prometheus metrics. Every label value comes from a closed set.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, TextEncoder,
};

use crate::model::outcome::Outcome;
use crate::model::tool::KindName;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

const BUCKETS: [f64; 14] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

pub struct Metrics {
    /// By kind, then outcome: looked up once, since every call counts here.
    calls: Vec<Vec<IntCounter>>,
    pub call_duration: Histogram,
    pub calls_in_flight: IntGauge,
    pub buffered_bytes: IntGauge,
    pub schema_bytes: IntGauge,
    pub schemas_compiled: IntCounter,
    pub app_sockets: IntGauge,
    pub results_truncated: IntCounter,
    pub rate_limited: IntCounterVec,
    pub egress_blocked: IntCounterVec,
    pub egress_reported: IntCounterVec,
    pub proxy_failures: IntCounterVec,
    pub calls_denied: IntCounterVec,
    pub dns_duration: Histogram,
    pub connect_duration: Histogram,
    pub tls_duration: Histogram,
    pub connections_opened: IntCounter,
    pub connections_reused: IntCounter,
    api_requests: IntCounterVec,
    pub log_rows_dropped: IntCounterVec,
    pub mails: IntCounterVec,
    pub calls_replayed: IntCounter,
    pub replay_bytes: IntGauge,
    pub replay_results_evicted: IntCounter,
    pub replay_ids_evicted: IntCounter,
    pub breakers_opened: IntCounter,
    pub jobs_waiting: IntGauge,
    pub jobs_overdue: Gauge,
    pub jobs_ended: IntCounterVec,
    pub catalog_age: Gauge,
    pub config_reloads: IntCounterVec,
    pub app_calls_relayed: IntCounter,
    pub grant_refreshes: IntCounterVec,
    pub grant_cache_bytes: IntGauge,
    pub remote_cache_bytes: IntGauge,
}

impl Metrics {
    fn register() -> Self {
        let build = Opts::new("toolgate_build_info", "The running version.");
        registered(IntGaugeVec::new(build, &["version"])).with_label_values(&[crate::VERSION]).set(1);
        let calls = counters("calls_total", "Calls that ended.", &["kind", "outcome"]);
        let evictions =
            counters("replay_evictions_total", "Evictions from the replay memory before their time.", &["what"]);
        let by_outcome = |kind: &KindName| {
            Outcome::ALL.iter().map(|outcome| calls.with_label_values(&[kind.name(), outcome.name()])).collect()
        };
        Self {
            calls: KindName::ALL.iter().map(by_outcome).collect(),
            call_duration: histogram("call_duration_seconds", "From a call's admission to its result."),
            calls_in_flight: gauge("calls_in_flight", "Calls admitted and not yet ended."),
            buffered_bytes: gauge("buffered_bytes", "Bytes reserved for requests and answers."),
            schema_bytes: gauge("schema_bytes", "Bytes that compiled schemas and rules take."),
            schemas_compiled: counter("schemas_compiled_total", "Schemas compiled: on save, at first use, or again."),
            app_sockets: gauge("app_sockets", "Open sockets of apps."),
            results_truncated: counter("results_truncated_total", "Results cut to fit."),
            rate_limited: counters("rate_limited_total", "Requests refused by a limit.", &["limit"]),
            egress_blocked: counters("egress_blocked_total", "Requests stopped by the guard.", &["rule"]),
            egress_reported: counters("egress_reported_total", "Requests sent only because of report_only.", &["rule"]),
            proxy_failures: counters("proxy_failures_total", "Connections that failed at the proxy.", &["reason"]),
            calls_denied: counters(
                "calls_denied_total",
                "Calls stopped by a tenant's rules or rate limits.",
                &["reason"],
            ),
            dns_duration: histogram("dns_duration_seconds", "DNS lookups, cached ones included."),
            connect_duration: histogram("connect_duration_seconds", "TCP connects that succeeded."),
            tls_duration: histogram("tls_duration_seconds", "TLS handshakes that succeeded."),
            connections_opened: counter("connections_opened_total", "Connections opened to endpoints."),
            connections_reused: counter("connections_reused_total", "Requests sent on a pooled connection."),
            api_requests: counters("api_requests_total", "API requests answered.", &["route", "status"]),
            log_rows_dropped: counters("call_log_dropped_total", "Calls left out of the call log.", &["reason"]),
            mails: counters("mails_total", "Mails about failing tools.", &["result"]),
            calls_replayed: counter("calls_replayed_total", "Repeats answered from an earlier call."),
            replay_bytes: gauge("replay_bytes", "Bytes that recent calls take in memory."),
            replay_results_evicted: evictions.with_label_values(&["result"]),
            replay_ids_evicted: evictions.with_label_values(&["id"]),
            breakers_opened: counter("breakers_opened_total", "Times that a tool's circuit breaker opened."),
            jobs_waiting: gauge("queue_depth", "Background calls in the store that have not ended."),
            jobs_overdue: seconds("queue_age_seconds", "How long the most overdue background call has waited."),
            jobs_ended: counters("jobs_ended_total", "Background calls that this replica ended.", &["state"]),
            config_reloads: counters("config_reloads_total", "Reloads on SIGHUP.", &["result"]),
            app_calls_relayed: counter("app_calls_relayed_total", "Calls passed to the replica that has the socket."),
            grant_refreshes: counters("grant_refreshes_total", "Requests to refresh an end user's grant.", &["result"]),
            grant_cache_bytes: gauge("grant_cache_bytes", "Bytes that end users' cached tokens take."),
            remote_cache_bytes: gauge(
                "remote_cache_bytes",
                "Bytes that MCP sessions, robots.txt rules and pages take.",
            ),
            catalog_age: seconds("catalog_age_seconds", "Time since the catalog last agreed with the store."),
        }
    }

    pub fn calls(&self, kind: KindName, outcome: Outcome) -> &IntCounter {
        &self.calls[kind as usize][outcome as usize]
    }

    pub fn requests(&self, route: &str, status: http::StatusCode) -> IntCounter {
        self.api_requests.with_label_values(&[route, status.as_str()])
    }

    /// Shows labelled series at zero from the start, so that `rate()` sees their first event.
    pub fn declare(counters: &IntCounterVec, labels: impl IntoIterator<Item = &'static str>) {
        for label in labels {
            counters.with_label_values(&[label]);
        }
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&prometheus::gather()).expect("gathered families are never empty")
    }
}

fn counter(name: &str, help: &str) -> IntCounter {
    registered(IntCounter::with_opts(options(name, help)))
}

fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    registered(IntCounterVec::new(options(name, help), labels))
}

fn gauge(name: &str, help: &str) -> IntGauge {
    registered(IntGauge::with_opts(options(name, help)))
}

fn seconds(name: &str, help: &str) -> Gauge {
    registered(Gauge::with_opts(options(name, help)))
}

fn histogram(name: &str, help: &str) -> Histogram {
    registered(Histogram::with_opts(HistogramOpts::from(options(name, help)).buckets(BUCKETS.into())))
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("toolgate")
}

fn registered<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("metric names are valid");
    prometheus::register(Box::new(collector.clone())).expect("metric names are distinct");
    collector
}
