//! The flags that every verb takes. Doc comments on the fields are their help text.

use std::path::{Path, PathBuf};

use clap::Args;

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Read this configuration file over the usual ones
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Keep the store here
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The host's Unix socket
    #[arg(long, global = true, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Use the host at this URL, with the token in HOTPLATE_TOKEN
    #[arg(long, global = true, value_name = "URL", conflicts_with_all = ["socket", "data_dir"])]
    pub connect: Option<String>,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// Takes the global flags out of `words`, where the parser left them because they follow a command's own.
    pub fn take_from(&mut self, words: Vec<String>) -> Vec<String> {
        let (mut words, mut others) = (words.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            let (flag, attached) =
                word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value.to_owned())));
            if word == "--" {
                return others.into_iter().chain([word]).chain(words).collect();
            } else if word == "--json" {
                self.json = true;
                continue;
            }
            let is_global = ["--config", "--data-dir", "--socket", "--connect"].contains(&flag);
            match (flag, is_global.then(|| attached.or_else(|| words.next())).flatten()) {
                (_, None) => others.push(word),
                ("--config", Some(path)) => self.config = Some(path.into()),
                ("--data-dir", Some(path)) => self.data_dir = Some(path.into()),
                ("--socket", Some(path)) => self.socket = Some(path.into()),
                (_, url) => self.connect = url,
            }
        }
        others
    }

    /// The flags that another `hotplate` needs in order to find the same host and store.
    pub fn given_paths(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let all = [("--config", &self.config), ("--data-dir", &self.data_dir), ("--socket", &self.socket)];
        all.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }
}
