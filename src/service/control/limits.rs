//! The platform's limits, as a tenant may read them.

use serde::Serialize;
use utoipa::ToSchema;

use crate::infra::config::Config;

#[derive(Serialize, ToSchema)]
pub struct PlatformLimits {
    #[schema(inline)]
    limits: Counts,
    #[schema(inline)]
    agents: AgentSettings,
}

#[derive(Serialize, ToSchema)]
struct Counts {
    org: ToolCount,
    agent: ToolCount,
}

#[derive(Serialize, ToSchema)]
struct ToolCount {
    tools: usize,
}

#[derive(Serialize, ToSchema)]
struct AgentSettings {
    #[schema(inline)]
    tools: ToolSettings,
}

#[derive(Serialize, ToSchema)]
struct ToolSettings {
    result_max_bytes: usize,
    #[schema(value_type = f64)]
    failure_window_minutes: serde_json::Number,
    #[schema(value_type = f64)]
    report_every_minutes: serde_json::Number,
    failures_to_mail: usize,
    #[schema(value_type = f64)]
    mail_every_hours: serde_json::Number,
}

impl PlatformLimits {
    pub fn of(Config { limits, failures, .. }: &Config) -> Self {
        // `15`, not `15.0`, which a client that expects an integer would refuse.
        let number = |value: f64| value.to_string().parse().expect("a period is finite");
        let tools = ToolSettings {
            result_max_bytes: limits.result_max_bytes,
            failure_window_minutes: number(failures.failure_window_minutes.0),
            report_every_minutes: number(failures.report_every_minutes.0),
            failures_to_mail: failures.failures_to_mail,
            mail_every_hours: number(failures.mail_every_hours.0),
        };
        let limits =
            Counts { org: ToolCount { tools: limits.org_tools }, agent: ToolCount { tools: limits.agent_tools } };
        Self { limits, agents: AgentSettings { tools } }
    }
}
