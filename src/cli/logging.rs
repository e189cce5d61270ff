//! The log, on standard error, and traces.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::infra::config::{Config, LogFormat, LogLevel};
use crate::infra::telemetry::audit;
use crate::infra::telemetry::traces;
use crate::server::StartError;

pub fn init(Config { log: settings, tracing, warnings, .. }: &Config) -> Result<(), StartError> {
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Only our own events: a library's may quote a header, a body or a query.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_target(audit::TARGET, Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match settings.format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.boxed(),
    };
    let spans = traces::start(tracing)?.map(|tracer| {
        let layer = tracing_opentelemetry::layer().with_tracer(tracer).with_location(false).with_threads(false);
        let layer = layer.with_target(false).with_tracked_inactivity(false).with_context_activation(false);
        layer.with_filter(Targets::new().with_target(traces::TARGET, Level::INFO))
    });
    tracing_subscriber::registry().with(lines.with_filter(ours)).with(spans).init();
    warnings.iter().for_each(|warning| ::tracing::warn!("{warning}"));
    Ok(())
}
