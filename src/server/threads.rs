//! Threads that each run a runtime of their own.

use tokio::runtime::{Builder, Handle, Runtime};

use super::error::StartError;
use super::turnstile::POLLS_PER_TURN;

/// For a thread that checks no arguments. It is what a main thread usually has.
pub const PLAIN_STACK_BYTES: usize = 8 << 20;

pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().event_interval(POLLS_PER_TURN).enable_all().build()
}

/// The thread lasts as long as the process.
pub fn spawn_thread(name: &str, stack_bytes: usize) -> Result<Handle, StartError> {
    let spawned = runtime().and_then(|runtime| {
        let (handle, thread) = (runtime.handle().clone(), std::thread::Builder::new().name(name.to_owned()));
        thread.stack_size(stack_bytes).spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    });
    spawned.map_err(|error| StartError(format!("cannot start a thread: {error}")))
}
