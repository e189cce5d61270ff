//! Black-box tests: the real binary, against origins and a DNS server on loopback.
//!
//! The store is SQLite, or a fresh database on the server named by `TOOLGATE_TEST_POSTGRES_URL`.

#![allow(
    clippy::disallowed_methods,
    reason = "the dial ban protects the gateway's egress; tests dial the gateway itself"
)]

mod support;

mod answers;
mod arguments;
mod bad_input;
mod check_url;
mod cli;
mod connections;
mod console;
mod control;
mod dev;
mod doors;
mod envelope;
mod fetching;
mod fleet;
mod grants;
mod guard;
mod history;
mod host_lists;
mod hostile;
mod importing;
mod integrations;
mod jobs;
mod layers;
mod library;
mod limits;
mod mcp;
mod operating;
mod ops;
mod outcomes;
mod proxy;
mod remote;
mod repeats;
mod rest;
mod rules;
mod shaping;
mod shutdown;
mod timeouts;
mod tls;
mod tools;
mod trials;
mod upgrades;
