//! Answering one MCP client.

use std::sync::Arc;

use futures_util::StreamExt;
use hotplate_protocol::json::refuse_wide_integers;
use hotplate_protocol::tool_link::{CALL_TOOL, DESCRIBE_TOOL};
use hotplate_protocol::{Error, ErrorCode, decode, did_you_mean};
use parking_lot::Mutex;
use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::arguments::refusal_in;
use crate::commands::Commands;
use crate::tools::{Offered, answer, as_text, failure, fixed_pair};

/// Past it the command waits for the client.
const MOST_UNSENT_PROGRESS: usize = 16;

type Known = Mutex<Vec<Arc<Offered>>>;

pub struct Server {
    commands: Arc<dyn Commands>,
    /// What was last offered, so that a call need not ask. A change empties it.
    known: Arc<Known>,
    changed: OnceCell<(watch::Receiver<()>, AbortOnDropHandle<()>)>,
    /// Tells a client of an older revision of changes.
    announcer: Mutex<Option<AbortOnDropHandle<()>>>,
    /// Ends subscriptions, which rmcp would wait for as it does for calls.
    pub input_ended: CancellationToken,
}

#[derive(Deserialize)]
struct Describe {
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    #[serde(default)]
    data: Value,
}

fn read<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, Error> {
    decode(Value::Object(arguments).to_string().as_bytes())
}

impl Server {
    pub fn new(commands: Arc<dyn Commands>) -> Self {
        Self {
            commands,
            known: Arc::default(),
            changed: OnceCell::new(),
            announcer: Mutex::default(),
            input_ended: CancellationToken::new(),
        }
    }

    pub async fn follow_changes(&self) -> watch::Receiver<()> {
        let start = async || {
            let (mut changes, known, (sender, receiver)) =
                (self.commands.changes().await, self.known.clone(), watch::channel(()));
            let following = async move {
                while changes.next().await.is_some() {
                    known.lock().clear();
                    sender.send_replace(());
                }
            };
            (receiver, AbortOnDropHandle::new(tokio::spawn(following)))
        };
        let mut changed = self.changed.get_or_init(start).await.0.clone();
        changed.mark_unchanged();
        changed
    }

    async fn offered(&self) -> Result<Vec<Arc<Offered>>, Error> {
        let offered: Vec<_> =
            self.commands.offered().await?.into_iter().map(Offered::new).map(Arc::new).collect();
        self.known.lock().clone_from(&offered);
        Ok(offered)
    }

    async fn find(&self, name: &str) -> Result<Arc<Offered>, Error> {
        let among = |all: &[Arc<Offered>]| all.iter().find(|offered| offered.info.name == name).cloned();
        if let Some(known) = among(&self.known.lock()) {
            return Ok(known);
        }
        let all = self.offered().await?;
        among(&all).ok_or_else(|| {
            let hint = did_you_mean(name, all.iter().map(|offered| &*offered.info.name));
            let problem =
                format!("no command `{name:.200}` is offered here{hint} ({DESCRIBE_TOOL} lists them)");
            Error::new(ErrorCode::UnknownCommand, problem)
        })
    }

    async fn describe(&self, Describe { name }: Describe) -> Result<CallToolResult, Error> {
        let mut all = self.offered().await?;
        if let Some(name) = name.filter(|name| !name.is_empty()) {
            all = vec![self.find(&name).await?];
        }
        let described = all.iter().map(|offered| &offered.info).map(|info| {
            json!({ "name": info.name, "description": info.description, "input": info.input, "output": info.output })
        });
        Ok(answer(json!({ "commands": Vec::from_iter(described) }), false))
    }

    async fn call_by_name(
        &self,
        call: Call,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, Error> {
        let Call { name, mut data } = call;
        // Where a schema has no type, models often write an object as a string.
        if self.find(&name).await?.info.input["type"] == "object"
            && let Some(text) = data.as_str()
            && let Ok(object) = serde_json::from_str(text)
        {
            refuse_wide_integers(text.as_bytes())?;
            data = object;
        }
        self.run(&name, data, context).await.map(|result| answer(result, false))
    }

    async fn run(
        &self,
        name: &str,
        mut data: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value, Error> {
        let defaults = &self.find(name).await?.info.mcp_defaults;
        for (field, value) in defaults {
            if data.is_object() && data[field].is_null() {
                data[field] = value.clone();
            }
        }
        let Some(token) = context.meta.get_progress_token() else {
            return self.commands.call(name, data, None).await;
        };
        let (progress, mut reports) = mpsc::channel(MOST_UNSENT_PROGRESS);
        let passing_on = async {
            let mut count = 0.0;
            while let Some(report) = reports.recv().await {
                count += 1.0;
                let news =
                    ProgressNotificationParam::new(token.clone(), count).with_message(as_text(&report));
                let _ = context.peer.notify_progress(news).await;
            }
        };
        tokio::join!(self.commands.call(name, data, Some(progress)), passing_on).0
    }

    async fn use_tool(
        &self,
        name: &str,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, ErrorData> {
        if let Some(error) = refusal_in(&arguments) {
            return Ok(failure(&error));
        }
        let outcome = match name {
            DESCRIBE_TOOL => async { self.describe(read(arguments)?).await }.await,
            CALL_TOOL => async { self.call_by_name(read(arguments)?, context).await }.await,
            _ => match self.find(name).await {
                Ok(offered) => {
                    let running = async { self.run(name, offered.data_in(arguments)?, context).await };
                    running.await.map(|result| offered.answer(result))
                }
                // The specification has this as an error of the protocol.
                Err(error) if error.code == ErrorCode::UnknownCommand => {
                    return Err(ErrorData::invalid_params(error.message, None));
                }
                Err(error) => Err(error),
            },
        };
        Ok(outcome.unwrap_or_else(|error| failure(&error)))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("hotplate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offered = self.offered().await.map_err(|error| ErrorData::internal_error(error.message, None))?;
        let tools =
            offered.iter().filter(|offered| offered.has_a_tools_name()).map(|offered| offered.tool.clone());
        Ok(ListToolsResult::with_all_items(tools.chain(fixed_pair()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let using = self.use_tool(&request.name, request.arguments.unwrap_or_default(), &context);
        let cancelled = || Ok(failure(&Error::new(ErrorCode::Cancelled, "the call was cancelled")));
        context.ct.run_until_cancelled(using).await.unwrap_or_else(cancelled).map(Into::into)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changed = self.follow_changes().await;
        let announcing = async move {
            while changed.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
        };
        *self.announcer.lock() = Some(AbortOnDropHandle::new(tokio::spawn(announcing)));
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changed = self.follow_changes().await;
        let announcing = async {
            while changed.changed().await.is_ok() {
                // It fails if the client has not asked for these.
                let _ = context.sink().notify_tool_list_changed().await;
            }
        };
        context
            .request_context()
            .ct
            .run_until_cancelled(self.input_ended.run_until_cancelled(announcing))
            .await;
        Ok(())
    }
}
