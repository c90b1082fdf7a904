//! A bundle as a Python wheel. Its environment becomes the bundle's prefix, so `hotplate` is the executable itself.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hotplate_core::lock_file::copy_and_hash;
use hotplate_scripts::Language;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::folder::{DATA, Folder};
use super::platform::Platform;
use super::profile::Profile;

pub struct Wheel {
    name: String,
    version: String,
    description: String,
    platform: Platform,
}

struct Writer {
    zip: ZipWriter<File>,
    /// The lines of its RECORD.
    record: String,
}

impl Writer {
    fn add(&mut self, name: &str, mode: u32, length: u64, content: impl Read) -> Result<()> {
        self.zip.start_file(
            name,
            SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated).unix_permissions(mode),
        )?;
        let hash = BASE64_URL_SAFE_NO_PAD.encode(copy_and_hash(content, &mut self.zip)?);
        self.record += &format!("\"{}\",sha256={hash},{length}\n", name.replace('"', "\"\""));
        Ok(())
    }

    fn add_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.add(name, DATA, text.len() as u64, text.as_bytes())
    }
}

impl Wheel {
    pub fn new(profile: &Profile, target: &str) -> Result<Self> {
        let name = &profile.name;
        ensure!(
            !name.contains('+') && name.ends_with(|c: char| c.is_ascii_alphanumeric()),
            "name: a Python package's has no `+`, and ends with a letter or digit"
        );
        let version: pep440_rs::Version = profile
            .version
            .parse()
            .map_err(|_| anyhow!("version: a wheel's is such as 1.4.0 or 1.4.0-rc.1"))?;
        let (description, platform) = (profile.description.clone(), Platform::of(target)?);
        Ok(Self { name: name.clone(), version: version.to_string(), description, platform })
    }

    /// The same files give the same wheel. Returns its name in `directory`.
    pub fn write(&self, folder: &Folder, directory: &Path) -> Result<String> {
        let Self { name, version, description, platform } = self;
        let words = Vec::from_iter(name.split(['-', '_', '.']).filter(|word| !word.is_empty()));
        let (stem, tag) =
            (format!("{}-{version}", words.join("_").to_lowercase()), platform.wheel_tag(folder)?);
        let file_name = format!("{stem}-py3-none-{tag}.whl");
        let mut wheel =
            Writer { zip: ZipWriter::new(File::create(directory.join(&file_name))?), record: String::new() };
        for (name, text) in Language::Python.sdk() {
            wheel.add_text(&format!("hotplate/{name}"), text)?;
        }
        for file in folder.files()? {
            let name = match file.name.strip_prefix("bin/") {
                Some(program) => format!("{stem}.data/scripts/{program}"),
                None => format!("{stem}.data/data/{}", file.name),
            };
            wheel.add(&name, file.mode, file.length, File::open(&file.path)?)?;
        }
        let about = format!(
            "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {description}\nRequires-Python: >=3.10\n"
        );
        wheel.add_text(&format!("{stem}.dist-info/METADATA"), &about)?;
        let form =
            format!("Wheel-Version: 1.0\nGenerator: hotplate\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n");
        wheel.add_text(&format!("{stem}.dist-info/WHEEL"), &form)?;
        let record = format!("{stem}.dist-info/RECORD");
        wheel.add_text(&record, &format!("{}{record},,\n", wheel.record))?;
        wheel.zip.finish()?.sync_all()?;
        Ok(file_name)
    }
}
