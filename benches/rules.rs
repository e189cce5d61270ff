//! The pure steps of a call, one by one: `cargo bench --features benchmarks --bench rules`.

use criterion::{Criterion, criterion_group, criterion_main};

fn steps(criterion: &mut Criterion) {
    for (name, step) in toolgate::internals::steps::all() {
        criterion.bench_function(name, |bencher| bencher.iter(|| assert!(step())));
    }
}

criterion_group!(benches, steps);
criterion_main!(benches);
