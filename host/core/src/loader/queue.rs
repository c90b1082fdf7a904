//! The way from the router's effects to whatever loads plugins, and the way back for its answers.

use std::sync::Arc;

use hotplate_protocol::Error;
use hotplate_router::{CallId, Charge, Input, LoadRequest, Report, to_json};
use tokio::sync::{Notify, mpsc};

use crate::shared_router::SharedRouter;

pub struct LoaderQueue {
    /// The charges bound it.
    requests: mpsc::UnboundedSender<(CallId, LoadRequest, Charge)>,
    rescan: Arc<Notify>,
}

pub struct LoaderInbox {
    requests: mpsc::UnboundedReceiver<(CallId, LoadRequest, Charge)>,
    pub rescan: Arc<Notify>,
}

pub fn loader_queue() -> (LoaderQueue, LoaderInbox) {
    let ((sender, receiver), rescan) = (mpsc::unbounded_channel(), Arc::<Notify>::default());
    (LoaderQueue { requests: sender, rescan: rescan.clone() }, LoaderInbox { requests: receiver, rescan })
}

impl LoaderQueue {
    /// Once the loader has gone the host is stopping, and that ends the call.
    pub fn request(&self, call: CallId, request: LoadRequest, charge: Charge) {
        let _ = self.requests.send((call, request, charge));
    }

    pub fn rescan(&self) {
        self.rescan.notify_one();
    }
}

impl LoaderInbox {
    /// Cancel safe.
    pub async fn next_request(&mut self, router: &SharedRouter) -> Option<(Reply, LoadRequest)> {
        let (call, request, charge) = self.requests.recv().await?;
        Some((Reply { router: router.clone(), call, _charge: charge }, request))
    }
}

pub struct Reply {
    router: SharedRouter,
    pub call: CallId,
    _charge: Charge,
}

impl Reply {
    pub fn send(self, outcome: Result<Vec<u8>, Error>) {
        self.router.handle(Input::Finished(self.call, outcome.as_deref()));
    }

    /// An `on_start` may take long, and must not hold up other plugins' loads.
    pub fn send_later(self, outcome: impl Future<Output = Result<Vec<u8>, Error>> + Send + 'static) {
        tokio::spawn(async move { self.send(outcome.await) });
    }
}

/// The outcome of `ReloadPlugin`.
pub async fn reloaded(report: impl Future<Output = Report>) -> Result<Vec<u8>, Error> {
    let Report { refusal, info, .. } = report.await;
    refusal.map_or_else(|| Ok(to_json(&info)), Err)
}
