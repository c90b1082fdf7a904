//! The two script SDKs, which this executable carries.

use std::path::{Path, PathBuf};
use std::{fs, io};

macro_rules! carried {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../sdk/", $folder, "/", $name)))),*]
    };
}

const PYTHON: &[(&str, &str)] = carried!("python/hotplate":
    "__init__.py", "__main__.py", "_abandoned.py", "_async_context.py", "_connection.py", "_context.py", "_declare.py", "_encoding.py",
    "_handler.py", "_hints.py", "_link.py", "_media.py", "_numbers.py", "_paths.py", "_pydantic_data.py", "_requests.py", "_running.py", "_serve.py",
    "_settings.py", "_shapes.py", "_steps.py", "_threads.py", "_values.py", "_workflows.py", "client.py", "py.typed", "testing.py",
);

const JAVASCRIPT: &[(&str, &str)] = carried!("javascript":
    "context.js", "failures.js", "index.d.ts", "index.js", "json.js", "link.js", "loading.js", "media.js", "memory.js", "options.js", "package.json", "registry.js",
    "schemas.js", "serve.js", "start.cjs", "steps.js", "turns.js", "test-link.js", "testing.d.ts", "testing.js", "values.js", "workflows.js",
);

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    /// Or TypeScript.
    JavaScript,
}

impl Language {
    pub fn of(entry: &Path) -> Self {
        let is_python = entry.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"));
        if is_python { Self::Python } else { Self::JavaScript }
    }

    /// The name and the text of each file of the package `hotplate`.
    pub fn sdk(self) -> &'static [(&'static str, &'static str)] {
        if self == Self::Python { PYTHON } else { JAVASCRIPT }
    }

    /// Makes `directory` the package `hotplate`.
    pub fn write_sdk(self, directory: &Path) -> io::Result<()> {
        fs::create_dir_all(directory)?;
        self.sdk().iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))
    }

    /// Puts the SDK where the code in a folder of `parent` finds it, and returns the file that starts it.
    pub(crate) fn supply_sdk(self, parent: &Path) -> io::Result<PathBuf> {
        let (packages, start) = match self {
            Self::Python => (parent.join("python"), "__main__.py"),
            Self::JavaScript => (parent.join("node_modules"), "start.cjs"),
        };
        if !packages.exists() {
            let staging = tempfile::tempdir_in(parent)?;
            self.write_sdk(&staging.path().join("hotplate"))?;
            // A script's files are modules, unless its own folder says otherwise.
            fs::write(parent.join("package.json"), r#"{ "type": "module" }"#)?;
            // Another generation of the same code may have come first.
            fs::rename(&staging, &packages)
                .or_else(|error| if packages.exists() { Ok(()) } else { Err(error) })?;
        }
        Ok(packages.join("hotplate").join(start))
    }
}
