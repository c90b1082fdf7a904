//! Plugins in Python, JavaScript and TypeScript. `tests/run scripts` installs the packages that these use.

mod behaviours;
mod environments;
mod hints;
mod host_stop;
mod idioms;
mod installing;
mod logs;
mod manifest;
mod paths;
mod reloading;
mod repositories;
mod stopping;
mod transcribe;
mod typescript;
mod typing;
mod unused;
mod values;
mod verbs;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// The README's.
const GREET_PY: &str = "from hotplate import command

@command
def greet(name: str) -> str:
    \"\"\"Greets someone by name.\"\"\"
    return f\"Hello, {name}!\"
";
const GREET_JS: &str = "import { command } from \"hotplate\";

command(\"Greet\", ({ name }) => `Hello, ${name}!`);
";
pub const GREETERS: [(&str, &str); 2] = [("greet.plugin.py", GREET_PY), ("greet.plugin.mjs", GREET_JS)];

/// A program of the virtual environment that has tests/scripts.txt.
pub fn tool(name: &str) -> PathBuf {
    let path = checkout().join("target/scripts/bin").join(name);
    assert!(path.exists(), "{} is missing; `tests/run scripts` installs it", path.display());
    path
}

impl Sandbox {
    /// Its PATH has Node, and a Python without packages. `tests/run` runs some tests again with the newest Python.
    pub fn for_scripts(libraries: &[&str]) -> Self {
        let sandbox = Self::new(libraries);
        let node = Finished::of(Command::new("node").args(["-p", "process.execPath"])).succeeded();
        sandbox.provide("node", Path::new(node.trim_end()));
        let python = std::env::var_os("SCRIPTS_PYTHON").map_or_else(|| tool("python3"), PathBuf::from);
        sandbox.provide("python3", &python.canonicalize().unwrap());
        sandbox
    }

    pub fn provide(&self, name: &str, program: &Path) {
        std::os::unix::fs::symlink(program, Path::new(&self.directory("bin")).join(name)).unwrap();
    }
}

impl Peer {
    fn greeting(&mut self) -> Value {
        self.call("Greet", json!({ "name": "Ada" }))["result"].clone()
    }

    #[track_caller]
    fn await_greeting(&mut self, greeting: &str) {
        wait_until(greeting, || self.greeting() == greeting);
    }

    /// Waits until the plugin's last error has `part`, and returns it.
    #[track_caller]
    fn await_error(&mut self, plugin: &str, part: &str) -> String {
        let mut last = Value::Null;
        wait_for(part, || {
            let error = self.plugin(plugin)["error"].clone();
            if std::mem::replace(&mut last, error.clone()) != error {
                println!("{error}");
            }
            error.as_str().filter(|error| error.contains(part)).map(String::from)
        })
    }
}
