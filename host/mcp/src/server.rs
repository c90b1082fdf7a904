//! Answering one MCP client.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use hotplate_protocol::json::as_text;
use hotplate_protocol::tool_link::{CALL_TOOL, DESCRIBE_TOOL};
use hotplate_protocol::{Error, ErrorCode, decode};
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
use crate::coercion::coerce;
use crate::commands::Commands;
use crate::offers::Offers;
use crate::results::{Promise, answer, failure};
use crate::tools::{Offered, fixed_pair};

/// Past it the command waits for the client.
const MOST_UNSENT_PROGRESS: usize = 16;

pub struct Server {
    commands: Arc<dyn Commands>,
    offers: Arc<Offers>,
    /// By each tool's name, what the client was last told of its result. It goes by that until it lists them again.
    promised: Mutex<HashMap<String, Arc<Promise>>>,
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
            offers: Arc::new(Offers::new(commands.clone())),
            commands,
            promised: Mutex::default(),
            changed: OnceCell::new(),
            announcer: Mutex::default(),
            input_ended: CancellationToken::new(),
        }
    }

    pub async fn follow_changes(&self) -> watch::Receiver<()> {
        let start = async || {
            let (mut changes, offers, (sender, receiver)) =
                (self.commands.changes().await, self.offers.clone(), watch::channel(()));
            let following = async move {
                while changes.next().await.is_some() {
                    offers.forget();
                    sender.send_replace(());
                }
            };
            (receiver, AbortOnDropHandle::new(tokio::spawn(following)))
        };
        let mut changed = self.changed.get_or_init(start).await.0.clone();
        changed.mark_unchanged();
        changed
    }

    async fn describe(&self, Describe { name }: Describe) -> Result<CallToolResult, Error> {
        let mut all = self.offers.listed().await?;
        if let Some(name) = name.filter(|name| !name.is_empty()) {
            all = vec![self.offers.find(&name).await?];
        }
        let described = all.iter().map(|offered| &offered.info).map(|info| {
            json!({ "name": info.name, "description": info.description, "effect": info.effect, "input": info.input, "output": info.output })
        });
        Ok(answer(json!({ "commands": Vec::from_iter(described) }), &Value::Null, &[]))
    }

    async fn call_by_name(
        &self,
        call: Call,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, Error> {
        let offered = self.offers.find(&call.name).await?;
        self.run(&offered, call.data, context).await.map(|result| answer(result, &offered.info.output, &[]))
    }

    async fn run(
        &self,
        offered: &Offered,
        mut data: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Value, Error> {
        let name = &offered.info.name;
        coerce(&mut data, &[&offered.input])?;
        for (field, value) in &offered.info.mcp_defaults {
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
            _ => match self.offers.find(name).await {
                Ok(offered) => {
                    let running = async { self.run(&offered, offered.data_in(arguments)?, context).await };
                    let promised = self.promised.lock().get(name).cloned();
                    let promises = Vec::from_iter(offered.promise.iter().chain(&promised).map(Arc::as_ref));
                    running.await.map(|result| answer(result, &offered.info.output, &promises))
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
        let listed =
            self.offers.listed().await.map_err(|error| ErrorData::internal_error(error.message, None))?;
        let promise =
            |offered: &Arc<Offered>| Some((offered.tool.name.to_string(), offered.promise.clone()?));
        *self.promised.lock() = listed.iter().filter_map(promise).collect();
        let tools = listed.iter().map(|offered| offered.tool.clone());
        Ok(ListToolsResult::with_all_items(tools.chain(fixed_pair()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Boxed, since rmcp copies the future of each request several times.
        let using = Box::pin(self.use_tool(&request.name, request.arguments.unwrap_or_default(), &context));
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
