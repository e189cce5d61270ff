//! The harness. A [`Site`] is an installation (folder, config, keys, store, DNS); starting it gives
//! a [`Gateway`], whose [`Tool`]s point at an [`Origin`]. Nothing here leaves loopback.

mod api;
mod app;
mod ca;
mod dns;
mod gateway;
pub mod grpc;
mod metrics;
pub mod net;
mod origin;
mod postgres;
mod process;
mod relay;
pub mod reply;
mod seen;
mod site;
pub mod smtp;
mod wait;
mod wire;

pub use api::{Api, JsonBody, Reply, Tool, overlay, tool_body};
pub use app::App;
pub use ca::{Ca, Identity};
pub use dns::Dns;
pub use gateway::Gateway;
pub use grpc::Grpc;
pub use origin::{Origin, Protocol, Stream};
pub use process::{Exit, Process};
pub use relay::Relay;
pub use seen::Seen;
pub use site::{ADMIN_KEY, Site};
pub use wait::{Gate, eventually, soon};
pub use wire::Wire;
