//! `POST /commands/{name}`.

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use hotplate_protocol::{Error, ErrorCode};

use super::attached::Attached;
use super::response::{Failure, json};
use super::visit::Visit;
use hotplate_router::Manner;
use hotplate_router::is_for_connections;

pub const DIRECTORY_HEADER: &str = "x-hotplate-directory";

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// The values of `name`, each of which may be several with commas between.
    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.all(name).flat_map(|list| list.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty()).map(String::from).collect()
    }

    pub fn first(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// The header may be percent-encoded, since a browser can put only Latin-1 in one.
    pub fn directory(&self, headers: &HeaderMap) -> Option<String> {
        let from_header = || {
            Some(
                percent_encoding::percent_decode(headers.get(DIRECTORY_HEADER)?.as_bytes())
                    .decode_utf8_lossy()
                    .into_owned(),
            )
        };
        self.first("directory").map(Into::into).or_else(from_header).filter(|directory| !directory.is_empty())
    }
}

pub async fn call(Extension(visit): Extension<Visit>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let name = percent_encoding::percent_decode_str(head.uri.path().trim_start_matches("/commands/"))
        .decode_utf8_lossy();
    if is_for_connections(&name) {
        let problem = format!("`{name}` needs a connection that lasts; use /ws, or /global/event for events");
        return Err(Error::new(ErrorCode::Forbidden, problem).into());
    }
    let attached = Attached::new(&visit, Manner::Request)?;
    let data = attached.read_json(body).await?;
    let result = attached.call(&name, data, Query::of(&head.uri).directory(&head.headers).as_deref()).await?;
    Ok(json(attached.into_body(result)))
}
