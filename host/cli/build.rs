//! Lists the sources that the executable carries, so that it can scaffold and bundle with no checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const FILES: [&str; 4] = ["Cargo.toml", "Cargo.lock", "LICENSE-APACHE", "LICENSE-MIT"];

fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn add_sources(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for path in entries(directory)? {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if path.is_dir() {
            add_sources(&path, files)?;
        } else if !is_hidden
            && path.extension().is_some_and(|extension| extension == "rs" || extension == "json")
        {
            files.push(path);
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let host = ["host/core", "host/testing"].map(|path| root.join(path)).to_vec();
    let crates = [entries(&root.join("sdk"))?, entries(&root.join("plugins"))?, host].concat();
    let mut files = FILES.map(|path| root.join(path)).to_vec();
    // For a crate that is added. Cargo learns of the files themselves from `include_str!`.
    println!("cargo::rerun-if-changed={}", root.join("Cargo.lock").display());
    for directory in crates.iter().filter(|directory| directory.join("Cargo.toml").exists()) {
        println!("cargo::rerun-if-changed={}", directory.join("src").display());
        files.push(directory.join("Cargo.toml"));
        add_sources(&directory.join("src"), &mut files)?;
    }
    let mut list = String::new();
    for file in files {
        writeln!(list, "({:?}, include_str!({file:?})),", file.strip_prefix(&root)?)?;
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), format!("&[{list}]"))?;
    println!("cargo::rustc-env=HOTPLATE_BUILD_TARGET={}", env::var("TARGET")?);
    Ok(())
}
