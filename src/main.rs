#![forbid(unsafe_code)]

/// A call allocates often and briefly. jemalloc hands back the block that was freed last, which is still in the cache.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    toolgate::main()
}
