//! Hostile endpoints, clients and tenants, against a gateway that dies if it outgrows its memory.
#![cfg(target_os = "linux")]

mod bodies;
mod bombs;
mod capped;
mod clients;
mod descriptors;
mod floods;
mod handshakes;
mod headers;
mod http2;
mod tenants;
