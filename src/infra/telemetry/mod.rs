//! What operators see: metrics, traces and the audit log.

pub mod audit;
pub mod metrics;
pub mod traces;
