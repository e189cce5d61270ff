//! What the product does, whichever door was used.

pub mod access;
pub mod calls;
pub mod catalog;
pub mod control;
pub mod gateway;
pub mod history;
pub mod jobs;
