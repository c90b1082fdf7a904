//! `POST /tickets`.

use std::time::Instant;

use axum::Extension;
use axum::body::Body;
use axum::response::Response;
use hotplate_protocol::decode;
use hotplate_router::Manner;
use serde::Deserialize;

use super::attached::Attached;
use super::response::{Failure, json};
use super::visit::Visit;
use super::{events, websocket};
use crate::transport::network::tickets::LIFETIME;

#[derive(Deserialize)]
struct TicketRequest {
    scope: TicketScope,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum TicketScope {
    Event,
    Ws,
}

pub async fn issue(Extension(visit): Extension<Visit>, body: Body) -> Result<Response, Failure> {
    let request = Attached::new(&visit, Manner::Request)?.read_json(body).await?;
    let route = match decode::<TicketRequest>(request.as_bytes())?.scope {
        TicketScope::Event => events::PATH,
        TicketScope::Ws => websocket::PATH,
    };
    let ticket = visit.connection.shared.tickets.add(visit.permit, route, Instant::now())?;
    Ok(json(serde_json::json!({ "ticket": ticket, "expiresIn": LIFETIME.as_secs() }).to_string()))
}
