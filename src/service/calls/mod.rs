//! Calls, from a door to their result. Start at [`pipeline`].

mod call;
pub mod confirm;
pub mod dedup;
pub mod durable;
pub mod jobs;
pub mod lookup;
pub mod pipeline;
mod repeats;
pub mod response;
mod running;
mod windows;
