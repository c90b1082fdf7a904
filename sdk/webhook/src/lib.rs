//! The receiving half of a webhook, for `hotplate-workflow` and the bridge to scripts.
//!
//! It runs in the plugin that has the secret, and stores each delivery as a run of the workflow `webhook.NAME`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod signature;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use hotplate_protocol::link::WebhookRequest;
use hotplate_sdk::prelude::*;
use sha2::{Digest, Sha256};

/// The internal command that stores a run.
pub const START_RUN: &str = "workflows.start";

/// What was posted to a webhook, with a right signature.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delivery {
    /// Its sender's id for it, or nothing.
    pub id: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// As it was sent.
    #[serde(with = "in_base64")]
    pub body: Vec<u8>,
}

impl Delivery {
    /// Reads the body as JSON.
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        Ok(hotplate_protocol::decode(&self.body)?)
    }
}

mod in_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// The workflow that handles the deliveries of the webhook `name`.
pub fn workflow_of(name: &str) -> String {
    format!("webhook.{name}")
}

/// Serves `POST /webhooks/<name>`.
pub fn receive(plugin: Plugin, name: &str, secret: &str) -> Result<Plugin> {
    if secret.trim().is_empty() {
        return Err(Error::failed(format_args!("the webhook `{name}` has an empty secret")));
    }
    let (workflow, secret): (Arc<str>, Arc<str>) = (workflow_of(name).into(), secret.into());
    Ok(plugin
        .__webhook(name, move |context, request| store(context, workflow.clone(), secret.clone(), request)))
}

async fn store(
    context: Context,
    workflow: Arc<str>,
    secret: Arc<str>,
    request: WebhookRequest,
) -> Result<Value> {
    let body = BASE64_STANDARD.decode(request.body)?;
    // The sender's clock, which no test has moved.
    let id = signature::verify(&secret, &request.headers, &body, UNIX_EPOCH.elapsed()?.as_secs());
    let id = id.map_err(|problem| Error::new(ErrorCode::Unauthenticated, problem))?.to_owned();
    // GitHub does not sign its id, so that alone must not decide which delivery this is.
    let is_unique = request.headers.contains_key(signature::STANDARD) && !id.is_empty();
    let key = format!("{}/{id}", if is_unique { String::new() } else { hex::encode(Sha256::digest(&body)) });
    let host = context.as_host();
    let host = host.as_caller(host.caller().with_idempotency_key(Some(&key)));
    let delivery = Delivery { id, headers: request.headers, body };
    host.call(START_RUN, &json!({ "workflow": workflow, "input": delivery, "isDelivery": true })).await
}
