//! Files as people really save them.

use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

const LARGEST_FILE: u64 = 1024 * 1024;

/// A file's text with LF line ends and no byte order mark. `None` if it is not there.
pub fn read(path: &Path) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    let outcome = path.metadata().and_then(|file| match file.len() {
        // Opening a pipe would wait for ever.
        _ if !file.is_file() => Err(io::Error::other("it is not a file")),
        ..=LARGEST_FILE => std::fs::File::open(path)?.take(LARGEST_FILE).read_to_end(&mut bytes),
        _ => Err(io::Error::other("it is larger than 1 MiB")),
    });
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(error.to_string()),
        Ok(_) => {
            Ok(Some(decode(&bytes)?.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")))
        }
    }
}

/// As [`read`], unless a symlink leads out of `directory`.
pub fn read_within(directory: &Path, path: &Path) -> Result<Option<String>, String> {
    match path.canonicalize() {
        Ok(real) if !real.starts_with(directory) => {
            Err("it is a link that leads out of the task's directory".to_owned())
        }
        real => read(real.as_deref().unwrap_or(path)),
    }
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    // A byte order mark overrides the encoding.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    Some(text.into_owned())
        .filter(|text| !is_malformed && !text.contains('\0'))
        .ok_or_else(|| "it is not UTF-8 text; save it as UTF-8".to_owned())
}

/// YAML or JSON, which may have been through a word processor or a chat window.
pub fn parse(text: &str) -> Result<Value, String> {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let text = fenced.map_or(text, |(_, inside)| inside);
    let spaced = text.replace(['\u{a0}', '\u{202f}', '\u{2007}'], " ").replace(['\u{200b}', '\u{feff}'], "");
    let straightened = spaced.replace(['‘', '’'], "'").replace(['“', '”'], "\"");
    let attempt = |text: &str| {
        let yaml = |_| {
            serde_saphyr::from_str::<Value>(text)
                .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())
        };
        serde_json::from_str(text).or_else(yaml)
    };
    // Curly quotes are mostly meant as quoting, but inside straight ones they are text.
    attempt(&straightened).or_else(|problem| attempt(&spaced).map_err(|_| problem))
}
