#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    toolgate::internals::rule::check(input);
});
