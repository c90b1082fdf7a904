//! A bundle as npm packages: one for each platform, and an entry package that runs whichever npm has installed.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::folder::{DATA, Folder, PROGRAM};
use super::platform::{PLATFORMS, Platform};
use super::profile::Profile;

const LAUNCHER: &str = include_str!("../../launcher/hotplate.cjs");
const LAUNCHER_FILE: &str = "bin/hotplate.cjs";

pub struct Packages {
    /// With its scope.
    name: String,
    version: String,
    description: String,
    platform: Platform,
    /// All that the entry package may ask for.
    platforms: Vec<String>,
}

impl Packages {
    pub fn new(profile: &Profile, target: &str) -> Result<Self> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-'))
        };
        ensure!(is_name(&profile.name), "name: an npm package's has no capital and no `+`");
        let scope = profile.npm.scope.as_deref().map(|scope| scope.trim_start_matches('@'));
        ensure!(scope.is_none_or(is_name), "npm.scope: expected one such as @acme, with no capital");
        let version = semver::Version::parse(&profile.version)
            .map_err(|_| anyhow!("version: npm's is such as 1.4.0 or 1.4.0-rc.1"))?;
        let platform = Platform::of(target)?;
        // A name that its team never publishes could be taken by anyone.
        let platforms = profile.npm.platforms.clone().unwrap_or_else(|| vec![platform.name()]);
        if let Some(unknown) = platforms.iter().find(|name| !PLATFORMS.contains(&name.as_str())) {
            bail!("npm.platforms: there is no `{unknown}`; they are {}", PLATFORMS.join(", "));
        }
        ensure!(
            platforms.contains(&platform.name()),
            "npm.platforms: it lacks {}, which this executable is for",
            platform.name()
        );
        let name = scope.map_or_else(|| profile.name.clone(), |scope| format!("@{scope}/{}", profile.name));
        Ok(Self {
            name,
            version: version.to_string(),
            description: profile.description.clone(),
            platform,
            platforms,
        })
    }

    /// Where `npm install -g` puts the bundle, below npm's prefix.
    pub fn usual_place(&self) -> String {
        format!("lib/node_modules/{0}/node_modules/{0}-{1}/", self.name, self.platform.name())
    }

    /// Returns its name in `directory`, which is the one that `npm pack` would give it.
    fn pack(&self, name: &str, mut manifest: Value, folder: &Folder, directory: &Path) -> Result<String> {
        (manifest["name"], manifest["version"]) = (name.into(), self.version.as_str().into());
        manifest["description"] = self.description.as_str().into();
        folder.write("package.json", DATA, format!("{manifest:#}\n").as_bytes())?;
        let file_name = format!("{}-{}.tgz", name.trim_start_matches('@').replace('/', "-"), self.version);
        folder.archive(Path::new("package"), &directory.join(&file_name))?;
        Ok(file_name)
    }

    pub fn write(&self, folder: &Folder, directory: &Path) -> Result<Vec<String>> {
        // npm drops symlinks without a word.
        folder.files()?;
        let package_for = |platform: &str| format!("{}-{platform}", self.name);
        let Platform { os, cpu } = self.platform;
        let mut manifest = json!({ "os": [os], "cpu": [cpu], "preferUnplugged": true });
        if os == "linux" {
            manifest["libc"] = json!(["glibc"]);
        }
        let of_platform = self.pack(&package_for(&self.platform.name()), manifest, folder, directory)?;

        let entry = Folder(directory.join("entry"));
        entry.write(LAUNCHER_FILE, PROGRAM, LAUNCHER.as_bytes())?;
        let optional: Map<_, _> = self
            .platforms
            .iter()
            .map(|platform| (package_for(platform), self.version.as_str().into()))
            .collect();
        let manifest = json!({ "bin": { "hotplate": LAUNCHER_FILE }, "engines": { "node": ">=20" }, "optionalDependencies": optional });
        Ok(vec![self.pack(&self.name, manifest, &entry, directory)?, of_platform])
    }
}
