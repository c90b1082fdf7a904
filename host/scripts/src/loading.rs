//! From a script's file to a plugin. This is the bridge's setup, so it may block.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotplate_protocol::did_you_mean;
use hotplate_sdk::prelude::*;
use serde_json::Map;

use crate::declaration::Declaration;
use crate::environment;
use crate::interpreter::Interpreter;
use crate::lines::{self, Line, Word};
use crate::sdks::Language;
use crate::session::Session;
use crate::tap::Tap;

/// All that a script can ask while it loads.
#[derive(Deserialize)]
struct SecretRequest {
    path: String,
    value: Value,
}

pub fn load(plugin: Plugin, tap: Arc<Tap>, entry: &Path, cache: Option<PathBuf>) -> Result<Plugin> {
    // Node reports real paths, and they must be recognised in its messages.
    let entry = &entry.canonicalize()?;
    let (folder, copy) =
        entry.parent().zip(entry.ancestors().nth(2)).ok_or_else(|| Error::failed("it has no folder"))?;
    let (language, mut settings) = (Language::of(entry), plugin.config::<Map<String, Value>>()?);
    let program = match settings.remove("interpreter") {
        Some(setting) => environment::named(&setting)?,
        None => environment::usual(entry, cache.as_deref().unwrap_or(copy), &tap)?,
    };
    let start = language.supply_sdk(copy)?;
    let (mut interpreter, socket) =
        Interpreter::start(&program, language, &start, &tap.hello().secret_variables)?;
    let (folder, mut socket) = (folder.to_string_lossy().into_owned(), BufReader::new(socket));
    let mut reply = lines::line(
        Word::Load,
        0,
        0,
        &json!({ "entry": entry, "settings": settings, "isPrivateHost": tap.hello().private_host }),
    );
    let declaration: Declaration = loop {
        // If this fails, what it said before it ended is still there to be read.
        let _ = socket.get_mut().write_all(&std::mem::take(&mut reply));
        let mut bytes = Vec::new();
        if !matches!(socket.read_until(b'\n', &mut bytes), Ok(1..)) {
            let ending = interpreter.how_it_ended();
            return Err(Error::failed(format_args!("`{}` {ending} while loading it", program.display())));
        }
        let line = Line::parse(&bytes)?;
        match line.0 {
            Word::Declare => {
                // A bound in a schema may be rounded, which `value` would refuse. But that names the field of a mistake.
                break serde_json::from_str(line.3.get())
                    .or_else(|_| line.value())
                    .map_err(|error| Error::failed(format_args!("it is declared wrongly: {error}")))?;
            }
            Word::Error => {
                return Err(match line.failure() {
                    error if error.code() == ErrorCode::InvalidData => error,
                    error => Error::failed(lines::without_folder(&error.to_string(), &folder)),
                });
            }
            Word::Ask => reply = lines::answer(line.1, line.value().and_then(look_up)),
            _ => lines::log(&line, &folder),
        }
    };
    if let Some(key) = settings.keys().next().filter(|_| !declaration.reads_settings) {
        let hint = did_you_mean(key, ["enabled", "interpreter"]);
        return Err(Error::invalid(key, format_args!("this plugin has no settings of its own{hint}")));
    }
    declaration.apply(plugin, &Session::start(tap, language, interpreter, socket, folder)?)
}

fn look_up(SecretRequest { path, value }: SecretRequest) -> Result<String> {
    let secret = Secret::deserialize(value).map_err(|error| Error::invalid(path, error))?;
    Ok(secret.expose().to_owned())
}
