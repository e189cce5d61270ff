//! Building blocks that know nothing of Toolgate.

pub mod bounded;
pub mod budget;
pub mod cache;
pub mod clock;
pub mod detach;
pub mod fair;
pub mod heap;
pub mod json;
pub mod named;
pub mod offload;
pub mod small_write;
pub mod yaml;
