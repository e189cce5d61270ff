//! The outside world: the network, the store, the settings and telemetry.

pub mod config;
pub mod egress;
pub mod limits;
pub mod store;
pub mod telemetry;
pub mod tenant;
pub mod tls;
