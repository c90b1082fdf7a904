//! Choosing a script's interpreter, and installing what the PEP 723 header of a Python script lists.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use hotplate_sdk::{Error, Process, Result};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::sdks::Language;
use crate::tap::Tap;

/// Well within any `limits.plugin_start`.
const BETWEEN_SIGNS: Duration = Duration::from_millis(250);
const NO_UV: &str = "its header lists dependencies, and uv is not on the host's PATH; install that \
    (https://docs.astral.sh/uv), or name the python of a virtual environment that has them as `interpreter` in the plugin's table";

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    dependencies: Vec<String>,
    #[serde(default)]
    tool: Value,
}

/// The `interpreter` of a plugin's table.
pub fn named(setting: &Value) -> Result<PathBuf> {
    let text = setting.as_str().ok_or_else(|| Error::invalid("interpreter", "expected a path or a name"))?;
    let program = hotplate_protocol::from_home(Path::new(text));
    Process::check_program(&program.to_string_lossy())
        .map_err(|error| Error::invalid("interpreter", error))?;
    Ok(program)
}

/// That of the environment that Hotplate's wheel is in, if any. The machine's own may be missing, or too old.
fn plain_python() -> PathBuf {
    let own = std::env::current_exe().map(|own| own.canonicalize().unwrap_or(own)).ok();
    own.filter(|own| own.with_file_name("../pyvenv.cfg").is_file())
        .map_or("python3".into(), |own| own.with_file_name("python3"))
}

pub fn usual(entry: &Path, cache: &Path, tap: &Tap) -> Result<PathBuf> {
    if Language::of(entry) == Language::JavaScript {
        return Ok("node".into());
    }
    let Some(header) = header_of(&String::from_utf8_lossy(&fs::read(entry)?))? else {
        return Ok(plain_python());
    };
    let Metadata { dependencies, tool } = toml::from_str(&header)
        .map_err(|error| Error::failed(format_args!("its `# /// script` header: {}", error.message())))?;
    let sources = tool["uv"]["sources"].as_object().into_iter().flat_map(|sources| sources.values());
    if let Some(path) =
        sources.filter_map(|source| source["path"].as_str()).find(|path| !path.starts_with('/'))
    {
        let remedy = "give its whole path, or import its modules from the plugin's folder";
        return Err(Error::failed(format_args!("its header has the relative source `{path}`; {remedy}")));
    }
    let lock = fs::read(entry.with_added_extension("lock")).ok();
    match install(&header, lock, cache, tap) {
        Err(Failure::NoUv) if dependencies.is_empty() => Ok(plain_python()),
        Err(Failure::NoUv) => Err(Error::failed(NO_UV)),
        Err(Failure::Other(problem)) => {
            Err(Error::failed(format_args!("its dependencies cannot be installed: {problem}")))
        }
        Ok(python) => Ok(python),
    }
}

/// The TOML in a script's `# /// script` block.
fn header_of(source: &str) -> Result<Option<String>> {
    let mut lines = source.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    if !lines.any(|line| line == "# /// script") {
        return Ok(None);
    }
    let mut comments: Vec<_> = lines.map_while(|line| line.strip_prefix('#')).map(str::trim_start).collect();
    let end = comments.iter().rposition(|line| *line == "///");
    comments
        .truncate(end.ok_or_else(|| Error::failed("its `# /// script` header does not end with `# ///`"))?);
    Ok(Some(comments.join("\n")))
}

enum Failure {
    NoUv,
    Other(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// uv keeps an environment for each script's path, and changes it in place. So it is given a script that is only the
/// header, and named after that: an edit of the code installs nothing, and old code keeps its own packages.
fn install(header: &str, lock: Option<Vec<u8>>, cache: &Path, tap: &Tap) -> Result<PathBuf, Failure> {
    let hash =
        Sha256::new().chain_update(header).chain_update(lock.as_deref().unwrap_or_default()).finalize();
    let directory =
        cache.join("python").join(hash[..12].iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    let (script, link) = (directory.join("dependencies.py"), directory.join("python"));
    if link.exists() {
        return Ok(link.read_link()?);
    }
    fs::create_dir_all(&directory)?;
    let turn = fs::File::create(directory.join("turn"))?;
    while turn.try_lock().is_err_and(|error| matches!(error, fs::TryLockError::WouldBlock)) {
        tap.preparing(String::new());
        thread::sleep(BETWEEN_SIGNS);
    }
    let commented: String = header.lines().map(|line| format!("# {line}\n")).collect();
    fs::write(&script, format!("# /// script\n{commented}# ///\n"))?;
    let uv = |words: &[&str]| {
        let mut uv = Command::new("uv");
        uv.args(words).arg("--script").arg(&script).current_dir(&directory).stdin(Stdio::null());
        tap.hello().secret_variables.iter().for_each(|name| _ = uv.env_remove(name));
        uv
    };
    let mut sync = uv(&["sync", "--compile-bytecode", "--color", "never"]);
    if let Some(lock) = lock {
        fs::write(script.with_added_extension("lock"), lock)?;
        sync.arg("--locked");
    }
    follow(sync, tap)?;
    let found = uv(&["python", "find"]).stderr(Stdio::inherit()).output()?;
    let python = PathBuf::from(String::from_utf8_lossy(&found.stdout).trim_end());
    if !python.is_file() {
        return Err(Failure::Other("uv does not say where it has put them; upgrade it".into()));
    }
    let _ = fs::remove_file(&link);
    std::os::unix::fs::symlink(&python, link)?;
    Ok(python)
}

/// Runs uv, and keeps the host informed.
fn follow(mut uv: Command, tap: &Tap) -> Result<(), Failure> {
    let mut uv = uv.stderr(Stdio::piped()).spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Failure::NoUv,
        _ => error.into(),
    })?;
    tap.preparing("installing its dependencies with uv, which is done once".into());
    let ((sender, lines), output) = (mpsc::channel(), uv.stderr.take().map(BufReader::new));
    thread::Builder::new().spawn(move || {
        output
            .into_iter()
            .flat_map(|output| output.lines().map_while(Result::ok))
            .try_for_each(|line| sender.send(line))
    })?;
    let mut said = Vec::new();
    loop {
        match lines.recv_timeout(BETWEEN_SIGNS) {
            Ok(line) => {
                tap.preparing(format!("uv: {}", line.trim()));
                said.push(line);
            }
            Err(RecvTimeoutError::Timeout) => tap.preparing(String::new()),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    if uv.wait()?.success() {
        return Ok(());
    }
    let complaint =
        said.iter().position(|line| line.trim_start().starts_with(['×']) || line.starts_with("error"));
    Err(Failure::Other(said[complaint.unwrap_or(0)..].join(" ")))
}

#[test]
fn a_header_reads_the_same_however_the_file_was_saved() {
    let clean = "#!/usr/bin/env python3\n# /// script\n# dependencies = [\n#   'a',\n#\n# ]\n# ///\n# A comment\nx = 1\n";
    let header = header_of(clean).unwrap();
    assert_eq!(header.as_deref(), Some("dependencies = [\n'a',\n\n]"));
    let from_windows = format!("\u{feff}{}", clean.split_once('\n').unwrap().1.replace('\n', " \r\n"));
    assert_eq!(header_of(&from_windows).unwrap(), header);
    assert_eq!(header_of("x = 1\n").unwrap(), None);
    assert!(header_of("# /// script\n# dependencies = []\nx = 1\n").is_err());
}
