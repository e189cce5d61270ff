//! Checks the default policy against the oracle on all 2^32 IPv4 addresses. It sends nothing.

use std::num::NonZero;
use std::thread;

use toolgate::internals::policy::check_ipv4;

fn main() {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let share = |first| thread::spawn(move || check_ipv4((first..=u32::MAX).step_by(threads)));
    let shares: Vec<_> = (0..threads as u32).map(share).collect();
    let allowed: usize = shares.into_iter().map(|share| share.join().expect("the two disagree")).sum();
    println!(
        "The policy and the oracle agree on every IPv4 address: {allowed} allowed, {} refused.",
        (1 << 32) - allowed
    );
}
