//! Lists the sources that the executable carries, so that it can scaffold, bundle and build the console with no checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use walkdir::WalkDir;

const FILES: [&str; 4] = ["Cargo.toml", "Cargo.lock", "LICENSE-APACHE", "LICENSE-MIT"];
/// No plugin builds against these.
const CLIENTS: [&str; 3] = ["plugins/verbs", "sdk/client", "sdk/subcommand"];
const EXAMPLE_SCRIPTS: [&str; 2] = ["plugins/fix.plugin.py", "plugins/transcribe.plugin.py"];
const CONSOLE_FILES: [&str; 6] = [
    "package.json",
    "package-lock.json",
    "tsconfig.json",
    "bundle.js",
    "console/build.js",
    "console/tsconfig.json",
];
const CONSOLE_DIRECTORIES: [&str; 3] = ["host/ui/console/src", "host/ui/shared", "sdk/typescript/src"];
const EXTENSIONS: [&str; 7] = ["rs", "json", "mjs", "ts", "tsx", "css", "html"];

fn add_sources(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in WalkDir::new(directory).sort_by_file_name() {
        let entry = entry?;
        let is_source = EXTENSIONS.iter().any(|known| entry.path().extension() == Some(known.as_ref()));
        if is_source && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(entry.into_path());
        }
    }
    Ok(())
}

fn write_list(name: &str, root: &Path, files: Vec<PathBuf>) -> Result<(), Box<dyn std::error::Error>> {
    let mut list = String::new();
    for file in files {
        writeln!(list, "({:?}, include_str!({file:?})),", file.strip_prefix(root)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join(name), format!("&[{list}]"))?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let host =
        ["host/core", "host/mcp", "host/router", "host/sandbox", "host/testing"].map(|path| root.join(path));
    let below = |top| WalkDir::new(root.join(top)).max_depth(1).sort_by_file_name().into_iter().flatten();
    let crates =
        Vec::from_iter(below("sdk").chain(below("plugins")).map(|entry| entry.into_path()).chain(host));
    let mut files = FILES.map(|path| root.join(path)).to_vec();
    // For a crate that is added. Cargo learns of the files themselves from `include_str!`.
    println!("cargo::rerun-if-changed={}", root.join("Cargo.lock").display());
    let is_carried = |directory: &&PathBuf| {
        directory.join("Cargo.toml").exists() && !CLIENTS.iter().any(|client| directory.ends_with(client))
    };
    for directory in crates.iter().filter(is_carried) {
        println!("cargo::rerun-if-changed={}", directory.join("src").display());
        files.push(directory.join("Cargo.toml"));
        add_sources(&directory.join("src"), &mut files)?;
    }
    files.extend(EXAMPLE_SCRIPTS.map(|path| root.join(path)));
    write_list("crates.rs", &root, files)?;

    let mut files = CONSOLE_FILES.map(|path| root.join("host/ui").join(path)).to_vec();
    for directory in CONSOLE_DIRECTORIES.map(|path| root.join(path)) {
        println!("cargo::rerun-if-changed={}", directory.display());
        add_sources(&directory, &mut files)?;
    }
    write_list("console.rs", &root, files)?;
    println!("cargo::rustc-env=HOTPLATE_BUILD_TARGET={}", env::var("TARGET")?);
    Ok(())
}
