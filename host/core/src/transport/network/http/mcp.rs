//! `/mcp`. Each tool call is a request to the router under the same token, as one to `/commands` is.

use axum::Extension;
use axum::extract::Request;
use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hotplate_mcp::{CHANGE_EVENTS, Commands, Progress, Selection};
use hotplate_protocol::host::{CommandInfo, Describe, Subscribe};
use hotplate_protocol::{Command, Error, decode};
use hotplate_router::{Filter, Manner, Parcel, is_for_connections};
use serde_json::{Value, json};

use super::attached::{Attached, read_answer};
use super::commands::Query;
use super::response::Failure;
use super::visit::Visit;

struct OverHttp {
    visit: Visit,
    selection: Selection,
    directory: Option<String>,
}

pub async fn serve(Extension(visit): Extension<Visit>, request: Request) -> Result<Response, Failure> {
    let ((head, body), shared) = (request.into_parts(), &visit.connection.shared);
    let query = Query::of(&head.uri);
    let globs = query.list("commands");
    Filter::check_globs("commands", &globs)?;
    let selection = Selection { globs };
    let commands = OverHttp { visit: visit.clone(), selection, directory: query.directory(&head.headers) };
    let body = Attached::new(&visit, Manner::Request)?.read_json(body).await?;
    Ok(shared
        .mcp_sessions
        .answer(&visit.permit.access, commands, (head, body), shared.router.stopping())
        .await?)
}

#[hotplate_mcp::async_trait]
impl Commands for OverHttp {
    async fn offered(&self) -> Result<Vec<CommandInfo>, Error> {
        let all =
            Attached::new(&self.visit, Manner::Request)?.call(Describe::NAME, "{}".into(), None).await?;
        Ok(self
            .selection
            .of(decode(&all)?)
            .into_iter()
            .filter(|info| !is_for_connections(&info.name))
            .collect())
    }

    async fn call(&self, name: &str, data: Value, progress: Progress) -> Result<Value, Error> {
        let attached = Attached::new(&self.visit, Manner::Request)?;
        read_answer(
            &attached.call_reporting(name, data.to_string(), self.directory.as_deref(), progress).await?,
        )
    }

    async fn changes(&self) -> BoxStream<'static, ()> {
        let subscribing = async {
            let attached = Attached::new(&self.visit, Manner::Stream)?;
            attached
                .call(Subscribe::NAME, json!({ "events": CHANGE_EVENTS }).to_string(), None)
                .await
                .map(|_| attached)
        };
        let next = async |attached: Option<Attached>| {
            matches!(attached.as_ref()?.next_parcel().await?, Parcel::Event(_)).then_some(((), attached))
        };
        stream::unfold(subscribing.await.ok(), next).boxed()
    }
}
