//! The allocator, and its count of what a thread has allocated. That measures work done by libraries too.

use std::sync::LazyLock;

use tikv_jemalloc_ctl::{Access, AsName, Mib};

/// A call allocates often and briefly. jemalloc hands back the block that was freed last, which is still in the cache.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

static COUNTERS: LazyLock<[Mib<[usize; 2]>; 2]> = LazyLock::new(|| {
    [&b"thread.allocated\0"[..], b"thread.deallocated\0"].map(|name| name.name().mib().expect("jemalloc has it"))
});

/// A point in one thread's life.
#[derive(Clone, Copy, Default)]
pub struct Mark(i64);

impl Mark {
    pub fn now() -> Self {
        let [allocated, freed] =
            COUNTERS.each_ref().map(|counter| Access::<u64>::read(counter).expect("it is readable"));
        Self(allocated.wrapping_sub(freed) as i64)
    }

    /// How many more bytes this thread has allocated than freed since then.
    pub fn growth(self) -> usize {
        self.change().try_into().unwrap_or(0)
    }

    /// The same, but negative if it has freed more.
    pub fn change(self) -> isize {
        (Self::now().0 - self.0) as isize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_is_what_is_still_held() {
        let mark = Mark::now();
        drop(std::hint::black_box(vec![1_u8; 8 << 20]));
        let kept = std::hint::black_box(vec![1_u8; 1 << 20]);
        assert!((kept.len()..kept.len() + 4096).contains(&mark.growth()), "{}", mark.growth());
    }
}
