//! Beginning tasks in the order in which they were spawned, which the runtime does not always do.

use futures_util::future::OptionFuture;
use tokio::sync::oneshot;

#[derive(Default)]
pub struct Line {
    last: Option<oneshot::Receiver<()>>,
}

pub struct Place {
    after: Option<oneshot::Receiver<()>>,
    begun: oneshot::Sender<()>,
}

impl Line {
    pub fn join(&mut self) -> Place {
        let (begun, next) = oneshot::channel();
        Place { after: self.last.replace(next), begun }
    }
}

impl Place {
    /// Ends once all before it have begun. The next begins when this task first has to wait.
    pub async fn reached(self) {
        OptionFuture::from(self.after).await;
        drop(self.begun);
    }
}
