//! What is offered to one client, remembered so that a call need not ask the host.

use std::sync::Arc;

use hotplate_protocol::tool_link::{DESCRIBE_TOOL, tool_names};
use hotplate_protocol::{Error, ErrorCode, did_you_mean};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::commands::Commands;
use crate::tools::Offered;

type All = Arc<[Arc<Offered>]>;

pub struct Offers {
    commands: Arc<dyn Commands>,
    /// Calls that come together share one question. A change replaces the cell, so an answer from before it is not kept.
    known: Mutex<Arc<OnceCell<All>>>,
}

impl Offers {
    pub fn new(commands: Arc<dyn Commands>) -> Self {
        Self { commands, known: Mutex::default() }
    }

    pub fn forget(&self) {
        *self.known.lock() = Arc::default();
    }

    async fn known(&self) -> Result<All, Error> {
        let ask = async || {
            let commands = self.commands.offered().await?;
            let names = tool_names(commands.iter().map(|info| &*info.name));
            Ok(commands
                .into_iter()
                .zip(names)
                .map(|(info, name)| Arc::new(Offered::new(info, name)))
                .collect())
        };
        let known = self.known.lock().clone();
        known.get_or_try_init(ask).await.cloned()
    }

    async fn fresh(&self) -> Result<All, Error> {
        self.forget();
        self.known().await
    }

    /// Those whose grants the client has. It can still name another, and is then told which grant it lacks.
    pub async fn listed(&self) -> Result<Vec<Arc<Offered>>, Error> {
        Ok(self.fresh().await?.iter().filter(|offered| !offered.info.forbidden).cloned().collect())
    }

    /// By the name of the command, or of its tool.
    pub async fn find(&self, name: &str) -> Result<Arc<Offered>, Error> {
        let among = |all: &[Arc<Offered>]| {
            all.iter().find(|offered| offered.info.name == name || offered.tool.name == name).cloned()
        };
        if let Some(known) = among(&self.known().await?) {
            return Ok(known);
        }
        let all = self.fresh().await?;
        among(&all).ok_or_else(|| {
            let hint = did_you_mean(name, all.iter().map(|offered| &*offered.info.name));
            let problem =
                format!("no command `{name:.200}` is offered here{hint} ({DESCRIBE_TOOL} lists them)");
            Error::new(ErrorCode::UnknownCommand, problem)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::join_all;
    use futures_util::stream::BoxStream;
    use hotplate_protocol::host::CommandInfo;
    use serde_json::Value;

    use super::*;
    use crate::Progress;

    /// Describes its one command by how often it has been asked, and never answers at once.
    #[derive(Default)]
    struct Counting(AtomicUsize);

    #[async_trait::async_trait]
    impl Commands for Counting {
        async fn offered(&self) -> Result<Vec<CommandInfo>, Error> {
            let description = (self.0.fetch_add(1, Ordering::Relaxed) + 1).to_string();
            tokio::task::yield_now().await;
            Ok(vec![CommandInfo { name: "Greet".into(), description, ..CommandInfo::default() }])
        }

        async fn call(&self, _: &str, _: Value, _: Progress) -> Result<Value, Error> {
            unreachable!()
        }

        async fn changes(&self) -> BoxStream<'static, ()> {
            unreachable!()
        }
    }

    async fn times_asked(offers: &Offers) -> String {
        offers.find("Greet").await.unwrap().info.description.clone()
    }

    #[tokio::test]
    async fn calls_that_come_together_ask_once() {
        let offers = Offers::new(Arc::new(Counting::default()));
        assert_eq!(join_all((0..20).map(|_| times_asked(&offers))).await, ["1"; 20]);
    }

    #[tokio::test]
    async fn an_answer_from_before_a_change_is_not_kept() {
        let offers = Offers::new(Arc::new(Counting::default()));
        tokio::join!(biased; times_asked(&offers), async { offers.forget() });
        assert_eq!(times_asked(&offers).await, "2");
    }
}
