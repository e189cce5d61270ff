//! OpenTelemetry's standard variables, as values for those keys of `[tracing]` that the operator has not set.
//!
//! A platform often sets them for every process. So one that cannot be honoured is a warning, and never stops a start.

use toml::Table;

use super::Tracing;

/// Returns the warnings. They name variables but not their values, which may hold a password.
pub fn overlay(tracing: &mut Table) -> Vec<String> {
    let mut overlay = Overlay { tracing, warnings: Vec::new() };
    overlay.endpoint();
    overlay.sampler();
    overlay.service_name();
    overlay.warnings
}

struct Overlay<'a> {
    tracing: &'a mut Table,
    warnings: Vec<String>,
}

impl Overlay<'_> {
    fn endpoint(&mut self) {
        let is = |name, word: &str| variable(name).is_some_and(|(_, value)| value.eq_ignore_ascii_case(word));
        let switches = [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")];
        let off = switches.into_iter().find(|(name, word)| is(name, word)).map(|(name, _)| name);
        let given = exporter_variable("ENDPOINT");
        // An empty endpoint is the default, and so is no choice of the operator's.
        if self.tracing.get("otlp_endpoint").is_some_and(|own| own.as_str() != Some("")) {
            let overridden = off.map(str::to_owned).or(given.map(|(name, _)| name));
            return overridden.iter().for_each(|name| self.ignore(name, "tracing.otlp_endpoint is set"));
        }
        let (None, Some((name, mut url))) = (off, given) else { return };
        if !name.contains("TRACES") {
            url = format!("{}/v1/traces", url.trim_end_matches('/'));
        }
        if exporter_variable("PROTOCOL").is_some_and(|(_, protocol)| protocol.eq_ignore_ascii_case("grpc")) {
            self.ignore(&name, "its protocol is grpc, and traces are sent only over OTLP/HTTP");
        } else if (Tracing { otlp_endpoint: url.clone(), ..Tracing::default() }).traces_url().is_none() {
            self.ignore(&name, "it is not like http://collector:4318");
        } else {
            self.tracing.insert("otlp_endpoint".into(), url.into());
        }
    }

    fn sampler(&mut self) {
        let Some((name, sampler)) = variable("OTEL_TRACES_SAMPLER") else { return };
        if self.tracing.contains_key("sample_ratio") {
            return self.ignore(&name, "tracing.sample_ratio is set");
        }
        let sampler = sampler.to_lowercase();
        let ratio = match sampler.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => self.ratio(),
            _ => return self.ignore(&name, "it names no sampler that Toolgate has"),
        };
        self.tracing.insert("sample_ratio".into(), ratio.into());
        self.tracing.entry("follow_caller").or_insert(sampler.starts_with("parentbased_").into());
    }

    fn ratio(&mut self) -> f64 {
        let Some((name, text)) = variable("OTEL_TRACES_SAMPLER_ARG") else { return 1.0 };
        text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).unwrap_or_else(|| {
            self.ignore(&name, "it is not a number from 0 to 1");
            1.0
        })
    }

    fn service_name(&mut self) {
        let among_attributes = || {
            let (name, attributes) = variable("OTEL_RESOURCE_ATTRIBUTES")?;
            let mut pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
            Some((name, pairs.find(|(key, _)| key.trim() == "service.name")?.1.trim().to_owned()))
        };
        let Some((name, service)) = variable("OTEL_SERVICE_NAME").or_else(among_attributes) else { return };
        if self.tracing.entry("service_name").or_insert(service.as_str().into()).as_str() != Some(&service) {
            self.ignore(&format!("the service name in {name}"), "tracing.service_name is set");
        }
    }

    fn ignore(&mut self, what: &str, because: &str) {
        self.warnings.push(format!("{what} is ignored, because {because}"));
    }
}

/// Its name and its value. An empty one counts as unset.
fn variable(name: &str) -> Option<(String, String)> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then(|| (name.to_owned(), value))
}

/// The one for traces wins over the one for every signal.
fn exporter_variable(setting: &str) -> Option<(String, String)> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}
