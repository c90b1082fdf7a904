//! The way from the router's effects to whatever loads plugins, and the way back for its answers.

use hotplate_protocol::Error;
use hotplate_router::{CallId, Charge, Input, LoadRequest, Report, to_json};
use tokio::sync::mpsc;

use crate::shared_router::SharedRouter;

/// `None` asks for a rescan. The charges bound it.
type Work = Option<(Reply, LoadRequest)>;
pub type LoaderQueue = mpsc::UnboundedSender<Work>;
pub type LoaderInbox = mpsc::UnboundedReceiver<Work>;

pub struct Reply {
    router: SharedRouter,
    pub call: CallId,
    _charge: Charge,
}

impl Reply {
    pub fn new(router: &SharedRouter, call: CallId, charge: Charge) -> Self {
        Self { router: router.clone(), call, _charge: charge }
    }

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
