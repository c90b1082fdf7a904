//! The commands of a host, which may restart meanwhile: an agent does not start its MCP servers again.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hotplate_client::access::DropGrants;
use hotplate_client::host::{CommandInfo, Describe, Subscribe};
use hotplate_client::{CallError, Client, Error, ErrorCode, EventStream, Step};
use hotplate_core::config::Settings;
use hotplate_mcp::{CHANGE_EVENTS, Commands, Progress, Selection};
use hotplate_subcommand::{output, paths};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::args::Mcp;
use crate::given_settings;
use crate::session::Session;

/// How long a call waits for a host that has gone.
const RETURN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct OfHost {
    client: Mutex<Client>,
    selection: Selection,
    grants: Vec<String>,
    workspace: Option<PathBuf>,
    settings: Option<Settings>,
}

fn as_call_error(error: Error) -> CallError {
    match error {
        Error::Call(error) => error,
        Error::Disconnected => CallError::new(
            ErrorCode::Unavailable,
            "the connection to the host was lost; the call may or may not have run",
        ),
        error => CallError::new(ErrorCode::Unavailable, error),
    }
}

impl OfHost {
    pub async fn new(
        session: &Session,
        Mcp { commands, grants, workspace, .. }: Mcp,
    ) -> anyhow::Result<Self> {
        let selection = Selection { globs: commands };
        let (client, settings) = (&session.client, session.work_settings().cloned());
        let this = Self { client: client.clone().into(), selection, grants, workspace, settings };
        *this.client.lock().await = this.prepared(client).await?;
        if this.offered().await.is_ok_and(|offered| offered.is_empty()) {
            output::note("no command is offered yet; add a plugin, or choose others with --commands");
        }
        Ok(this)
    }

    async fn prepared(&self, client: &Client) -> anyhow::Result<Client> {
        if client.endpoint().socket().is_some() || !self.grants.is_empty() {
            client.call(&DropGrants { except: self.grants.clone() }).await?;
        }
        paths::working_in(client, self.workspace.as_deref())
    }

    async fn client(&self) -> Result<Client, CallError> {
        let mut client = self.client.lock().await;
        if client.closed().now_or_never().is_some() {
            let again = Client::connect_within(client.endpoint().clone(), RETURN_TIMEOUT)
                .await
                .map_err(as_call_error)?;
            let unavailable = |error| CallError::new(ErrorCode::Unavailable, error);
            if let Some(settings) = &self.settings {
                given_settings::require(&again, settings).await.map_err(unavailable)?;
            }
            *client = self.prepared(&again).await.map_err(unavailable)?;
        }
        Ok(client.clone())
    }
}

#[hotplate_mcp::async_trait]
impl Commands for OfHost {
    async fn offered(&self) -> Result<Vec<CommandInfo>, CallError> {
        let mut offered =
            self.selection.of(self.client().await?.call(&Describe {}).await.map_err(as_call_error)?);
        offered.retain(|info| !hotplate_core::is_for_connections(&info.name));
        Ok(offered)
    }

    async fn call(&self, name: &str, data: Value, progress: Progress) -> Result<Value, CallError> {
        let mut call = self.client().await?.begin(name, &data).map_err(as_call_error)?;
        loop {
            match (call.next().await.map_err(as_call_error)?, &progress) {
                (Step::Done(result), _) => return Ok(result),
                (Step::Progress(report), Some(progress)) => _ = progress.send(report).await,
                _ => {}
            }
        }
    }

    async fn changes(&self) -> BoxStream<'static, ()> {
        let filter =
            Subscribe { events: Some(CHANGE_EVENTS.map(String::from).into()), ..Subscribe::default() };
        let events = self.client.lock().await.events(filter).await.ok();
        // A restart shows as a gap.
        let next =
            async |mut events: Option<EventStream>| events.as_mut()?.next().await.ok().map(|_| ((), events));
        stream::unfold(events, next).boxed()
    }
}
