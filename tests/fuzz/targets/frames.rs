#![no_main]

#[path = "../checks/frames.rs"]
mod frames;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    frames::check(stream);
});
