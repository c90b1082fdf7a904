//! What a bundle runs on, in the words of each package manager.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use object::{ImportFlags, Object, ReadCache};

use super::folder::Folder;

/// That of manylinux2014, the oldest that Rust supports.
const OLDEST_GLIBC: u32 = 17;

pub struct Platform {
    /// As Node names them.
    pub os: &'static str,
    pub cpu: &'static str,
}

/// npm's names for the platforms that Hotplate builds for.
pub const PLATFORMS: [&str; 4] = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];

impl Platform {
    pub fn of(target: &str) -> Result<Self> {
        let (os, cpu) = match target {
            "x86_64-unknown-linux-gnu" => ("linux", "x64"),
            "aarch64-unknown-linux-gnu" => ("linux", "arm64"),
            "x86_64-apple-darwin" => ("darwin", "x64"),
            "aarch64-apple-darwin" => ("darwin", "arm64"),
            _ => bail!("this executable is for {target}, for which there is only --format archive"),
        };
        Ok(Self { os, cpu })
    }

    pub fn name(&self) -> String {
        format!("{}-{}", self.os, self.cpu)
    }

    /// On Linux it names the newest glibc that any file of the bundle needs, so that pip refuses it on an older one.
    pub fn wheel_tag(&self, folder: &Folder) -> Result<String> {
        let machine = match (self.os, self.cpu) {
            ("darwin", "arm64") => return Ok("macosx_11_0_arm64".to_owned()),
            ("darwin", _) => return Ok("macosx_11_0_x86_64".to_owned()),
            (_, "arm64") => "aarch64",
            _ => "x86_64",
        };
        let mut newest = OLDEST_GLIBC;
        for file in folder.files()? {
            newest = newest
                .max(glibc_needed_by(&file.path).with_context(|| format!("cannot read {}", file.name))?);
        }
        Ok(format!("manylinux_2_{newest}_{machine}"))
    }
}

/// The minor version, or 0 for a file that is no program or library.
fn glibc_needed_by(path: &Path) -> Result<u32> {
    let bytes = ReadCache::new(File::open(path)?);
    let Ok(file) = object::File::parse(&bytes) else { return Ok(0) };
    let minor_of = |version: &[u8]| {
        str::from_utf8(version).ok()?.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok()
    };
    let mut newest = 0;
    for import in file.imports()? {
        if let ImportFlags::Elf { version: Some(version), .. } = import?.flags() {
            newest = newest.max(minor_of(version).unwrap_or(0));
        }
    }
    Ok(newest)
}
