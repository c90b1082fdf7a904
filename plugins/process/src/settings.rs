//! The `[plugins.process]` table, and how a prompt gets into a command line.

use std::collections::BTreeMap;

use hotplate_sdk::Process;
use hotplate_sdk::prelude::*;

const PROMPT: &str = "{prompt}";
/// Linux's limit on one argument, less its terminating zero.
const LONGEST_ARGUMENT: usize = 128 * 1024 - 1;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pass_env: Vec<String>,
    env: BTreeMap<String, Secret>,
    runners: BTreeMap<String, CommandLine>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct CommandLine {
    command: Vec<String>,
    #[serde(default)]
    pass_env: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Secret>,
    #[serde(default)]
    merge_output: bool,
    #[serde(default)]
    allow_leading_dash: bool,
    #[serde(default)]
    pub slash_commands: bool,
    /// What a network caller needs in order to use it. Empty for nothing.
    grant: Option<String>,
}

impl Settings {
    /// Each runner by name, with the settings that all share folded in.
    pub fn into_command_lines(mut self) -> Result<BTreeMap<String, CommandLine>> {
        let command = ["/bin/sh", "-c", "--", PROMPT].map(String::from).into();
        self.runners.entry("shell".to_owned()).or_insert(CommandLine {
            command,
            merge_output: true,
            ..CommandLine::default()
        });
        for (name, line) in &mut self.runners {
            line.check().map_err(|problem| Error::invalid(format!("runners.{name}.command"), problem))?;
            line.pass_env.extend_from_slice(&self.pass_env);
            line.env = self.env.clone().into_iter().chain(std::mem::take(&mut line.env)).collect();
        }
        Ok(self.runners)
    }
}

/// The `--name=` of an argument that is `--name={prompt}`, or nothing for a bare `{prompt}`.
fn before_prompt(argument: &str) -> Option<&str> {
    let is_option = |name: &str| {
        name.starts_with('-') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    argument
        .strip_suffix(PROMPT)
        .filter(|before| before.is_empty() || before.strip_suffix('=').is_some_and(is_option))
}

impl CommandLine {
    fn check(&self) -> Result<()> {
        Process::check_program(self.program())?;
        if self.program().contains(PROMPT) {
            return Err(Error::failed("the prompt cannot be the program"));
        }
        if self.command.iter().any(|argument| argument.contains(PROMPT) && before_prompt(argument).is_none())
        {
            return Err(Error::failed(concat!(
                "{prompt} must be a whole argument or follow `--name=`, so that it cannot be read as code; ",
                r#"in a script use "$1", as in ["sh", "-c", "echo \"$1\"", "sh", "{prompt}"]"#
            )));
        }
        Ok(())
    }

    /// By default the shell's, since a prompt may be code to any program.
    pub fn grant(&self) -> Option<&str> {
        Some(self.grant.as_deref().unwrap_or(hotplate_sdk::grant::SHELL)).filter(|grant| !grant.is_empty())
    }

    pub fn program(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    pub fn reads_stdin(&self) -> bool {
        !self.command.iter().any(|argument| argument.contains(PROMPT))
    }

    fn arguments(&self, prompt: &str) -> Result<Vec<String>> {
        let mut dash_is_text = self.allow_leading_dash;
        let fill = |argument: &String| {
            dash_is_text |= argument == "--";
            let problem = match before_prompt(argument) {
                None => return Ok(argument.clone()),
                Some("") if prompt.starts_with('-') && !dash_is_text => {
                    r#"starts with "-" and could be read as an option; put "--" before {prompt} in the runner's command, or set allow_leading_dash"#
                }
                Some(_) if prompt.contains('\0') => "holds a NUL character, which an argument cannot",
                Some(before) if before.len() + prompt.len() > LONGEST_ARGUMENT => {
                    "is longer than an argument may be (128 KiB); a runner whose command has no {prompt} gets it on standard input"
                }
                Some(before) => return Ok(format!("{before}{prompt}")),
            };
            Err(Error::failed(format_args!("the prompt {problem}")))
        };
        self.command.iter().skip(1).map(fill).collect()
    }

    pub fn process(&self, prompt: &str) -> Result<Process> {
        let process = Process::new(self.program()).args(self.arguments(prompt)?);
        let process = process
            .inherit_basic_envs()
            .inherit_envs(&self.pass_env)
            .envs(self.env.iter().map(|(name, value)| (name, value.expose())));
        let process = if self.reads_stdin() { process.piped_input() } else { process };
        Ok(if self.merge_output { process.merged_output() } else { process })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(command: &[&str]) -> CommandLine {
        CommandLine { command: command.iter().map(ToString::to_string).collect(), ..CommandLine::default() }
    }

    #[test]
    fn a_prompt_cannot_be_spliced_into_a_script() {
        for script in ["echo {prompt}", "{prompt} x", "x={prompt}", "-e;x={prompt}", "{prompt}{prompt}"] {
            assert!(line(&["sh", "-c", script]).check().is_err(), "{script}");
        }
        assert!(line(&["{prompt}"]).check().is_err());
        assert!(line(&[]).check().is_err());
        assert!(line(&["./tool"]).check().is_err());
    }

    #[test]
    fn a_prompt_cannot_become_an_option() {
        assert!(line(&["rm", "{prompt}", "--"]).arguments("-rf").is_err());
        assert_eq!(line(&["rm", "--", "{prompt}"]).arguments("-rf").unwrap(), ["--", "-rf"]);
        assert_eq!(
            line(&["ask", "--text={prompt}"]).arguments("-a {prompt}").unwrap(),
            ["--text=-a {prompt}"]
        );
    }
}
