#![no_main]

#[path = "../checks/messages.rs"]
mod messages;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    messages::check(stream);
});
