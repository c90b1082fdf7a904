//! Modes: Roo Code's five, and the custom ones of `.roomodes` and of a task's `configuration`.

use std::path::Path;

use hotplate_runner::{BUILT_IN_MODES, Group, Mode};
use hotplate_sdk::prelude::*;

use crate::text;

const GROUPS: [&str; 5] = ["read", "edit", "command", "mcp", "modes"];

#[derive(Clone, Serialize, JsonSchema)]
pub struct ModeName {
    pub slug: String,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    slug: String,
    name: String,
    role_definition: String,
    custom_instructions: Option<String>,
    groups: Vec<Value>,
    allowed_mcp_servers: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Modes {
    /// With their names. The project's come first, and win.
    custom: Vec<(String, Mode)>,
    /// With the slug of the mode at fault, where that is known.
    broken: Vec<(Option<String>, String)>,
    /// Why `.roomodes` as a whole did not load.
    unreadable: Option<String>,
}

impl Modes {
    pub fn load(workspace: &Path, from_configuration: &[Value]) -> Self {
        let path = workspace.join(".roomodes");
        let mut modes = Self::default();
        match text::read(&path).and_then(|content| definitions_in(&content.unwrap_or_default())) {
            Ok(definitions) => modes.add(&path.display().to_string(), &definitions),
            Err(problem) => modes.unreadable = Some(format!("{}: {problem}", path.display())),
        }
        let in_project: Vec<&String> = modes
            .custom
            .iter()
            .map(|(_, mode)| &mode.slug)
            .chain(modes.broken.iter().filter_map(|(slug, _)| slug.as_ref()))
            .collect();
        let is_new = |definition: &&Value| !in_project.iter().any(|slug| definition["slug"] == **slug);
        let further: Vec<Value> = from_configuration.iter().filter(is_new).cloned().collect();
        modes.add("configuration.customModes", &further);
        modes
    }

    fn add(&mut self, source: &str, definitions: &[Value]) {
        for (number, definition) in (1..).zip(definitions) {
            let slug = definition["slug"].as_str().map(str::to_owned);
            let label = slug
                .as_ref()
                .map_or_else(|| format!("mode number {number}"), |slug| format!("the mode `{slug}`"));
            match read_mode(definition) {
                Ok((_, mode)) if self.custom.iter().any(|(_, earlier)| earlier.slug == mode.slug) => {
                    self.broken
                        .push((None, format!("{source}: {label} is defined twice, and the first counts")));
                }
                Ok(mode) => self.custom.push(mode),
                Err(problem) => self.broken.push((slug, format!("{source}: {label}: {problem}"))),
            }
        }
    }

    pub fn names(&self) -> Vec<ModeName> {
        let mut names = BUILT_IN_MODES
            .map(|(slug, name)| ModeName { slug: slug.to_owned(), name: name.to_owned() })
            .to_vec();
        for (name, mode) in &self.custom {
            match names.iter_mut().find(|known| known.slug == mode.slug) {
                Some(overridden) => overridden.name.clone_from(name),
                None => names.push(ModeName { slug: mode.slug.clone(), name: name.clone() }),
            }
        }
        names
    }

    pub fn problems(&self) -> Vec<String> {
        self.unreadable.iter().chain(self.broken.iter().map(|(_, problem)| problem)).cloned().collect()
    }

    /// Fails if that mode's own definition is broken: running without its limits would be a silent swap.
    pub fn find(&self, slug: &str) -> Result<Option<Mode>, String> {
        if let Some((_, mode)) = self.custom.iter().find(|(_, mode)| mode.slug == slug) {
            return Ok(Some(mode.clone()));
        }
        match self.broken.iter().find(|(broken, _)| broken.as_deref() == Some(slug)) {
            Some((_, problem)) => Err(problem.clone()),
            None if Mode::is_built_in(slug) => Ok(Some(Mode::standard(slug))),
            None => self.unreadable.clone().map_or(Ok(None), Err),
        }
    }
}

fn definitions_in(content: &str) -> Result<Vec<Value>, String> {
    if content.trim().is_empty() {
        return Ok(Vec::new());
    }
    let file = text::parse(content)?;
    match file.get("customModes") {
        Some(Value::Array(definitions)) => Ok(definitions.clone()),
        Some(Value::Null) => Ok(Vec::new()),
        None if file.is_null() => Ok(Vec::new()),
        _ => Err("it must hold a list named `customModes`".to_owned()),
    }
}

fn read_mode(definition: &Value) -> Result<(String, Mode), String> {
    let definition: Definition =
        hotplate_protocol::decode(definition.to_string().as_bytes()).map_err(|error| error.message)?;
    if definition.slug.is_empty() || !definition.slug.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err("slug: use only letters, digits and dashes".to_owned());
    }
    let mut mode = Mode::default();
    // Roo Code has retired `browser`, and files still list it.
    let groups = definition.groups.iter().filter(|group| **group != "browser" && group[0] != "browser");
    mode.groups = Some(
        groups.map(read_group).collect::<Result<_, _>>().map_err(|problem| format!("groups: {problem}"))?,
    );
    let instructions = [
        definition.role_definition.trim(),
        definition.custom_instructions.as_deref().unwrap_or_default().trim(),
    ];
    (mode.slug, mode.custom, mode.instructions) =
        (definition.slug, true, instructions.join("\n\n").trim().to_owned());
    mode.allowed_mcp_servers = definition.allowed_mcp_servers;
    Ok((definition.name, mode))
}

fn read_group(group: &Value) -> Result<Group, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Options {
        file_regex: Option<String>,
        #[serde(rename = "description")]
        _description: Option<String>,
    }
    let name = group
        .as_str()
        .or(group[0].as_str())
        .ok_or("a group is a name, or a pair of a name and {fileRegex}")?;
    if !GROUPS.contains(&name) {
        return Err(format!("there is no group `{name}`{}", hotplate_protocol::did_you_mean(name, GROUPS)));
    }
    let Options { file_regex, .. } =
        hotplate_protocol::decode(group[1].to_string().as_bytes()).map_err(|error| error.message)?;
    if let Some(Err(error)) = file_regex.as_deref().map(regress::Regex::new) {
        return Err(format!("fileRegex: {error}"));
    }
    Ok(Group::new(name, file_regex.as_deref()))
}
