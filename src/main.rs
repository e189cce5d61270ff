#![forbid(unsafe_code)]

/// A call allocates often and briefly; with glibc's allocator that was an eighth of its CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolgate::main()
}
