//! Putting a profile's plugins in its bundle.

use std::path::Path;

use anyhow::{Result, bail};
use hotplate_core::config::DISTRIBUTION_LIBRARIES;
use hotplate_core::lock_file::{LockFile, LockedPlugin, hex};
use hotplate_core::{Builtin, installed_name};

use super::check::Checker;
use super::folder::{EXECUTABLE, Folder};
use crate::building::{Builder, Built, Origin};
use crate::executable::Executable;

pub struct Packer<'a> {
    pub executable: &'static Executable,
    pub checker: Checker,
    pub folder: &'a Folder,
    pub staging: &'a Path,
    /// Its `files` have the executable already.
    pub lock: &'a mut LockFile,
}

impl Packer<'_> {
    fn builtin_for(&self, origin: &Origin) -> Option<Builtin> {
        let Origin::Standard(name) = origin else { return None };
        self.executable.builtins.iter().find(|builtin| builtin.name == name).copied()
    }

    /// Returns the plugins that are in the executable, and so need no cargo.
    pub async fn add_all(mut self, origins: &[Origin]) -> Result<Vec<&'static str>> {
        let (mut builder, mut built_in) = (Builder::new(self.executable), Vec::new());
        for origin in origins {
            match self.builtin_for(origin) {
                Some(builtin) => built_in.push(self.add_builtin(builtin).await?),
                None => self.add(builder.build(origin).await?).await?,
            }
        }
        self.checker.check_names(self.lock.plugins.keys().map(String::as_str))?;
        Ok(built_in)
    }

    async fn add(&mut self, Built { library, source }: Built) -> Result<()> {
        // The copy is what gets checked, so the build cannot change afterwards.
        let candidates = Folder(self.staging.join(format!("candidate-{}", self.lock.plugins.len())));
        let candidate = installed_name(&library, "plugin");
        candidates.copy(&candidate, &library)?;
        let (name, version) = self.checker.admit(&candidates.0, &library).await?;
        self.check_new(&name)?;
        let file = Path::new(DISTRIBUTION_LIBRARIES).join(installed_name(&library, &name));
        let sums = self.folder.copy(&file, &candidates.0.join(candidate))?;
        let parts = sums.0.iter().filter(|_| library.is_dir());
        self.lock.files.extend(parts.map(|(part, sum)| (file.join(part).display().to_string(), hex(sum))));
        let (file, sha256) = (file.display().to_string(), hex(&sums.total()));
        self.lock.plugins.insert(name, LockedPlugin { version, source, file, sha256 });
        Ok(())
    }

    async fn add_builtin(&mut self, builtin: Builtin) -> Result<&'static str> {
        let (name, version) = self.checker.admit_builtin(builtin).await?;
        self.check_new(&name)?;
        let sha256 = self.lock.files.get(EXECUTABLE).cloned().unwrap_or_default();
        let (source, file) = (LockFile::BUILT_IN.to_owned(), EXECUTABLE.to_owned());
        self.lock.plugins.insert(name, LockedPlugin { version, source, file, sha256 });
        Ok(builtin.name)
    }

    fn check_new(&self, name: &str) -> Result<()> {
        if self.lock.plugins.contains_key(name) {
            bail!("the profile has the plugin `{name}` twice");
        }
        Ok(())
    }
}
