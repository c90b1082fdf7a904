//! opencode's own listing of its models, which also has their sizes and prices.

use hotplate_runner::{ModelChoice, ModelInfo, Models};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Child, Output};
use http_body_util::{BodyExt, Limited};
use reqwest::StatusCode;
use tempfile::TempDir;

use crate::agent::Agents;
use crate::connection::Noise;
use crate::launch::Launch;
use crate::opencode::BETWEEN_TRIES;
use crate::private_dir;
use crate::redact::Secrets;
use crate::relay::Relay;
use crate::wire::items;

const LONGEST_LISTING: usize = 64 * 1024 * 1024;
const LISTING_OF_VERSION_1: &[&str] = &["models", "--verbose"];
/// What version 2 says to that, at once.
const TOO_OLD: &str = "Unrecognized flag";
/// Its one-off commands give its plugins five seconds to start, each time afresh. A server can be asked again.
const SERVER_OF_VERSION_2: &[&str] = &["serve", "--stdio", "--hostname", "127.0.0.1", "--port", "0"];

pub async fn list(context: &Context, name: &str, launch: Launch, choice: &ModelChoice) -> Result<Models> {
    let start = |verb| Lister::start(context, name, launch.clone(), verb, choice);
    match start(LISTING_OF_VERSION_1).await?.read_listing().await {
        Err(error) if error.to_string().contains(TOO_OLD) => {}
        listed => return listed,
    }
    let patience = context.state::<Agents>()?.limits.start;
    let mut server = start(SERVER_OF_VERSION_2).await?;
    let listed = tokio::time::timeout(patience, server.ask()).await;
    server.child.end().await;
    listed.unwrap_or_else(|_| {
        Err(server
            .failure(&format!("did not start with its plugins in {patience:?} (plugins.acp.start_timeout)")))
    })
}

struct Lister {
    child: Child,
    /// How errors name it.
    title: String,
    password: String,
    printed: Vec<u8>,
    noise: Noise,
    secrets: Secrets,
    _relay: Option<Relay>,
    _state: TempDir,
}

impl Lister {
    async fn start(
        context: &Context,
        name: &str,
        launch: Launch,
        verb: &[&str],
        choice: &ModelChoice,
    ) -> Result<Self> {
        let launch = launch.with_verb(verb);
        let relay = launch.open_relay().await?;
        let (process, secrets) = launch.process(choice, relay.as_ref(), &[], None);
        let password = launch.password_variable().and_then(|name| process.environment().get(&name).cloned());
        // opencode 1 may exit with a lock still held there, for which the next agent would wait a minute.
        let state = private_dir::create("hotplate-listing-")?;
        let process = process.envs([("XDG_STATE_HOME", state.path().to_string_lossy())]);
        // The server lives for as long as its input is open.
        let process = if verb == SERVER_OF_VERSION_2 { process.piped_input() } else { process };
        Ok(Self {
            child: context.spawn(process).await,
            title: format!("{name} {}", verb[0]),
            password: password.unwrap_or_default(),
            printed: Vec::new(),
            noise: Noise::default(),
            secrets,
            _relay: relay,
            _state: state,
        })
    }

    fn failure(&self, problem: &str) -> Error {
        self.noise.explain(&format!("`{}` {problem}", self.title), &self.secrets)
    }

    /// Takes in what it prints next. Returns false once it has ended well.
    async fn read_more(&mut self) -> Result<bool> {
        match self.child.next().await? {
            Output::Stdout(bytes) => self.printed.extend(bytes),
            Output::Stderr(bytes) => self.noise.add(&bytes),
            Output::Exit(exit) if exit.success() => return Ok(false),
            Output::Exit(exit) => return Err(self.failure(&exit.to_string())),
            _ => {}
        }
        if self.printed.len() > LONGEST_LISTING {
            return Err(self.failure(&format!("printed more than {} MiB", LONGEST_LISTING >> 20)));
        }
        Ok(true)
    }

    async fn read_listing(&mut self) -> Result<Models> {
        while self.read_more().await? {}
        Ok(parse_printed(&self.secrets.mask(&String::from_utf8_lossy(&self.printed))))
    }

    async fn keep_serving(&mut self) -> Result<()> {
        if self.read_more().await? {
            Ok(())
        } else {
            Err(self.failure("ended before it had listed its models"))
        }
    }

    fn url(&self) -> Option<String> {
        let mut lines = self.printed.split(|byte| *byte == b'\n');
        lines.find_map(|line| Some(serde_json::from_slice::<Value>(line).ok()?["url"].as_str()?.to_owned()))
    }

    async fn ask(&mut self) -> Result<Models> {
        let url = loop {
            match self.url() {
                Some(url) => break url,
                None => self.keep_serving().await?,
            }
        };
        let mut asking = std::pin::pin!(fetch_listing(url, self.password.clone()));
        loop {
            tokio::select! {
                listing = &mut asking => {
                    let listing = listing.map_err(|error| self.failure(&format!("gave no models: {error}")))?;
                    return Ok(parse_served(&self.secrets.mask(&listing)));
                }
                serving = self.keep_serving() => serving?,
            }
        }
    }
}

async fn fetch_listing(url: String, password: String) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    loop {
        let response =
            client.get(format!("{url}/api/model")).basic_auth("opencode", Some(&password)).send().await?;
        if response.status() != StatusCode::SERVICE_UNAVAILABLE {
            let body = Limited::new(reqwest::Body::from(response.error_for_status()?), LONGEST_LISTING);
            let bytes = body.collect().await.map_err(Error::failed)?.to_bytes();
            return Ok(String::from_utf8_lossy(&bytes).into_owned());
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
}

/// A line with each model's id, then an indented JSON object.
fn parse_printed(listing: &str) -> Models {
    let objects = listing.match_indices("\n{").filter_map(|(at, _)| {
        serde_json::Deserializer::from_str(&listing[at..]).into_iter::<Value>().next()?.ok()
    });
    objects.filter_map(|model| describe(&model)).collect()
}

fn parse_served(listing: &str) -> Models {
    let whole: Value = serde_json::from_str(listing).unwrap_or_default();
    items(&whole["data"]).filter_map(describe).collect()
}

fn describe(model: &Value) -> Option<(String, ModelInfo)> {
    let (mut info, inputs) = (ModelInfo::default(), &model["capabilities"]["input"]);
    let cost = model["cost"].get(0).unwrap_or(&model["cost"]);
    (info.context_window, info.max_tokens) =
        (model["limit"]["context"].as_u64().unwrap_or(0), model["limit"]["output"].as_i64());
    (info.input_price, info.output_price) = (cost["input"].as_f64(), cost["output"].as_f64());
    info.supports_prompt_cache = cost["cache"]["read"].as_f64().is_some_and(|price| price > 0.0);
    info.supports_images =
        inputs.as_array().map(|kinds| kinds.contains(&json!("image"))).or(inputs["image"].as_bool());
    info.description = model["name"].as_str().map(Into::into);
    Some((format!("{}/{}", model["providerID"].as_str()?, model["id"].as_str()?), info))
}
