//! One run of the embedded host, on a thread of its own.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use hotplate_core::Embedded;
use hotplate_core::config::Settings;
use hotplate_sdk::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Level;

use crate::client::{Client, TIMEOUT};

pub struct Running {
    pub client: Arc<Client>,
    core: Option<Arc<Embedded>>,
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// Not `block_on`, which would panic in an async test.
fn wait<T: Send + 'static>(runtime: &Handle, work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, outcome) = mpsc::channel();
    runtime.spawn(async move { sender.send(work.await).is_ok() });
    outcome.recv_timeout(TIMEOUT).expect("the embedded host does not respond")
}

impl Running {
    pub fn start(settings: Settings, ahead: Duration) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (end, ended)) = (runtime.handle().clone(), oneshot::channel::<()>());
        let thread = std::thread::Builder::new().name("host".into()).spawn(move || {
            let log = tracing_subscriber::fmt()
                .with_max_level(Level::DEBUG)
                .with_test_writer()
                .with_ansi(false)
                .without_time();
            tracing::subscriber::with_default(log.finish(), || drop(runtime.block_on(ended)));
        })?;
        let (core, client) = wait(&handle, async move {
            let core = Embedded::start(settings, ahead)?;
            let client = Client::over(core.connect(None));
            Ok::<_, Error>((Arc::new(core), client))
        })?;
        Ok(Self { client: client.accepted(), core: Some(core), runtime: handle, thread: Some((end, thread)) })
    }

    pub fn with_core<T, F>(&self, work: impl FnOnce(Arc<Embedded>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let core = self.core.clone().ok_or_else(|| Error::failed("the host has stopped"))?;
        Ok(wait(&self.runtime, work(core)))
    }

    pub fn stop(&mut self, time_limit: Duration) {
        if let Some(core) = self.core.take().and_then(Arc::into_inner) {
            wait(&self.runtime, core.stop(time_limit));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            let _ = thread.join();
        }
    }
}
