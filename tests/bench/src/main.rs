//! Hotplate's benchmarks. tests/bench/run builds and starts them, and docs/performance.md has the figures.

mod edit;
mod home;
mod samples;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    edit::measure().await
}
