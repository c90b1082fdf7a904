//! The servers that a user has named in an agent's own files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;

use crate::presets::{Preset, locate};

const LARGEST_FILE: u64 = 1024 * 1024;

/// The text of each that exists. A later one outranks an earlier.
fn texts(preset: &Preset, environment: &BTreeMap<String, String>) -> Vec<String> {
    let variable = |name: &str| environment.get(&format!("{}_{name}", preset.opencode_prefix?));
    let names = match preset.name {
        "claude" => vec!["settings.json".to_owned()],
        "codex" => vec!["config.toml".to_owned()],
        "gemini" => Vec::new(),
        name => vec!["config.json".to_owned(), format!("{name}.json"), format!("{name}.jsonc")],
    };
    let usual = preset
        .own_home(environment)
        .or_else(|| Some(locate(environment, ("XDG_CONFIG_HOME", ".config"))?.join(preset.name)));
    let directories = usual.into_iter().chain(variable("CONFIG_DIR").map(PathBuf::from));
    let files = directories.flat_map(|directory| names.iter().map(move |name| directory.join(name)));
    let read = |file: &Path| {
        file.metadata()
            .ok()
            .filter(|found| file.is_absolute() && found.is_file() && found.len() <= LARGEST_FILE)?;
        std::fs::read_to_string(file).ok()
    };
    let files = files.chain(variable("CONFIG").map(PathBuf::from));
    files.filter_map(|file| read(&file)).chain(variable("CONFIG_CONTENT").cloned()).collect()
}

/// In JSON or TOML: the quoted text after each key that ends in `baseURL` or `base_url`.
fn base_urls_in(settings: &str) -> impl Iterator<Item = &str> {
    let pieces =
        settings.split(['"', '\'']).map(|piece| piece.trim_matches([' ', '\t', '\r', '\n', ':', '=']));
    let pieces = pieces.filter(|piece| !piece.is_empty());
    let is_key = |piece: &str| piece.to_lowercase().replace('_', "").ends_with("baseurl");
    pieces.clone().zip(pieces.skip(1)).filter(move |(key, _)| is_key(key)).map(|(_, url)| url)
}

pub fn base_urls(preset: &Preset, environment: &BTreeMap<String, String>) -> Vec<String> {
    texts(preset, environment).iter().flat_map(|text| base_urls_in(text).map(str::to_owned)).collect()
}

/// For opencode and its forks, that of the provider which has this id there.
pub fn base_url_of(id: &str, preset: &Preset, environment: &BTreeMap<String, String>) -> Option<String> {
    let places = [format!("/provider/{id}/options/baseURL"), format!("/providers/{id}/settings/baseURL")];
    texts(preset, environment).iter().rev().find_map(|text| {
        let document: Value =
            jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default())
                .ok()?;
        places.iter().find_map(|place| Some(document.pointer(place)?.as_str()?.to_owned()))
    })
}

#[test]
fn a_server_is_found_in_each_agents_settings() {
    let settings = r#"{ "$schema": "https://no.example", "options": { "baseURL" : "https://a.example/v1" },
        "ANTHROPIC_BASE_URL": "http://localhost:4000" }
        mock = { name = "mock", base_url = 'https://b.example:8443' }"#;
    assert_eq!(
        Vec::from_iter(base_urls_in(settings)),
        ["https://a.example/v1", "http://localhost:4000", "https://b.example:8443"]
    );
}
