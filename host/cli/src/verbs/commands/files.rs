//! Reading the files that a command takes, and saving those that it returns.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hotplate_client::media::{self, Media, UNKNOWN_TYPE};
use hotplate_subcommand::output;
use serde_json::Value;

/// Where a type has several extensions, and none is its own name.
const USUAL_EXTENSIONS: [&str; 4] = ["bin", "jpg", "mp3", "txt"];

/// `-` is standard input.
pub fn read(path: &str, largest: usize) -> Result<Media, String> {
    let source: io::Result<Box<dyn Read>> = if path == "-" {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    let mut bytes = Vec::new();
    source
        .and_then(|source| source.take(largest as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read it: {error}"))?;
    if bytes.len() > largest {
        return Err(format!("it has more than the {largest} bytes that fit in a frame (limits.frame)"));
    }
    let name =
        Path::new(path).file_name().filter(|_| path != "-").map(|name| name.to_string_lossy().into_owned());
    Ok(Media { name, ..Media::new(bytes, mime_guess::from_path(path).first_raw().unwrap_or(UNKNOWN_TYPE)) })
}

/// The plugin's name for it, as that of a file which is neither elsewhere nor hidden.
fn file_name(media: &Media, verb: &str) -> PathBuf {
    let given = media.name.as_deref().and_then(|name| name.rsplit(['/', '\\']).next()).unwrap_or_default();
    let plain = given
        .trim_start_matches(['.', '-'])
        .replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
    let name = if plain.is_empty() || plain.len() > 200 { verb } else { &plain };
    let kind = media.mime_type.split(';').next().unwrap_or_default().trim();
    let known = mime_guess::get_mime_extensions_str(kind).unwrap_or_default();
    let is_usual =
        |extension: &&&str| USUAL_EXTENSIONS.contains(extension) || kind.ends_with(&format!("/{extension}"));
    let extension = known.iter().find(is_usual).or(known.first()).unwrap_or(&"bin");
    if name.contains('.') { name.into() } else { format!("{name}.{extension}").into() }
}

/// It takes the first name that is free: `chart.png`, `chart-2.png` and so on.
fn save_new(path: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    for number in 1.. {
        let stem = path.file_stem().unwrap_or_default().display();
        let numbered = path
            .with_file_name(format!("{stem}-{number}"))
            .with_added_extension(path.extension().unwrap_or_default());
        let path = if number == 1 { path.to_owned() } else { numbered };
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => return file?.write_all(bytes).inspect_err(|_| _ = fs::remove_file(&path)).map(|()| path),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// Saves each file in `result`, and puts its path in its place. Returns whether standard output is still free for the rest.
pub fn save_all(result: &mut Value, schema: &Value, verb: &str, wanted: Option<&Path>) -> Result<bool> {
    let (mut count, mut printed, mut refuge) = (0, None, None);
    media::replace_in(result, schema, &mut |media| {
        let (name, bytes) = (file_name(&media, verb), &media.bytes.0);
        count += 1;
        let saved = match wanted {
            Some(dash) if dash == Path::new("-") && count == 1 && !io::stdout().is_terminal() => {
                printed = Some(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()));
                Ok(dash.to_owned())
            }
            Some(folder) if folder.is_dir() || folder.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                fs::create_dir_all(folder).and_then(|()| save_new(&folder.join(&name), bytes))
            }
            Some(file) if file != Path::new("-") && count == 1 => {
                fs::write(file, bytes).map(|()| file.to_owned())
            }
            Some(file) if file != Path::new("-") => save_new(file, bytes),
            _ => save_new(&name, bytes),
        };
        // The command has run, and may not be run again.
        let saved = saved.or_else(|error| {
            output::note(format_args!("cannot write {}: {error}", wanted.unwrap_or(&name).display()));
            let folder = refuge
                .get_or_insert_with(|| tempfile::tempdir().map(tempfile::TempDir::keep).unwrap_or_default());
            save_new(&folder.join(&name), bytes)
        });
        saved.map_or_else(|error| format!("{media} is lost: {error}"), |path| path.display().to_string())
    });
    if refuge.is_some() {
        bail!("the command has run, and its result is: {}", super::printing::on_one_line(result));
    }
    let is_free = printed.transpose()?.is_none();
    if !is_free && !result.is_string() {
        output::note(super::printing::on_one_line(result));
    } else if count == 0 && wanted.is_some() {
        output::note("the result has no file to save");
    }
    Ok(is_free)
}
