//! What the product does, whichever door was used.

pub mod access;
pub mod admission;
pub mod app_sessions;
pub mod calls;
pub mod catalog;
pub mod control;
pub mod history;
pub mod import;
pub mod remote_tools;
pub mod sessions;
pub mod warming;
