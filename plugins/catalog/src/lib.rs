//! The slash commands, modes and models that are on offer in a directory. Files are read afresh at each
//! call, so an edit needs no reload.

#![forbid(unsafe_code)]

mod front_matter;
mod init;
mod modes;
mod rules;
mod slash;
#[cfg(test)]
mod tests;
mod text;

use std::time::Duration;

use hotplate_runner::{BRIEF, Brief, BriefRequest, DEFAULT_MODE, LIST_MODELS, Mode, Models, ModelsRequest};
use hotplate_sdk::prelude::*;
use modes::{ModeName, Modes};
use slash::SlashCommand;

const COMMANDS_RESPONSE: &str = "commandsResponse";
const MODES_RESPONSE: &str = "modesResponse";
const MODELS_RESPONSE: &str = "modelsResponse";
/// An agent has to start in order to say what it has.
const MODELS_TIMEOUT: Duration = Duration::from_secs(120);

hotplate_sdk::export!(|plugin| {
    plugin
        .on_demand()
        .hidden_from_mcp()
        .blocking_command(
            Command::new("GetCommands")
                .effect(Effect::Read)
                .about("Lists the slash commands of this directory."),
            get_commands,
        )
        .blocking_command(
            Command::new("GetModes").effect(Effect::Read).about("Lists the modes of this directory."),
            get_modes,
        )
        .command(Command::new("GetModels").effect(Effect::Read).timeout(MODELS_TIMEOUT), get_models)
        .blocking_command(Command::new(BRIEF).internal(), brief)
        .default_event::<(Vec<SlashCommand>,)>(COMMANDS_RESPONSE)
        .default_event::<(Vec<ModeName>,)>(MODES_RESPONSE)
        .default_event::<(Models,)>(MODELS_RESPONSE)
});

#[derive(Deserialize, JsonSchema)]
struct NoData {}

#[derive(Serialize, JsonSchema)]
struct CommandList {
    commands: Vec<SlashCommand>,
    /// What is wrong with each file that did not load as written.
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct ModeList {
    modes: Vec<ModeName>,
    /// What is wrong with each mode that did not load.
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct ModelList {
    models: Models,
}

/// Roo Code's clients wait for an event, and see no reply.
async fn respond(context: &Context, event: &str, list: &(impl Serialize + Sync)) -> Result<()> {
    context.emit(Publication::new(event, &[list]).to_caller()).await
}

fn logged(problems: Vec<String>) -> Vec<String> {
    problems.iter().for_each(|problem| warn!("{problem}"));
    problems
}

fn get_commands(context: Context, _: NoData) -> Result<CommandList> {
    let (commands, problems) = slash::load(context.caller(), |_| true);
    context.block_on(respond(&context, COMMANDS_RESPONSE, &commands))?;
    Ok(CommandList { commands, problems: logged(problems) })
}

fn get_modes(context: Context, _: NoData) -> Result<ModeList> {
    let all = Modes::load(context.caller().directory(), &[]);
    let modes = all.names();
    context.block_on(respond(&context, MODES_RESPONSE, &modes))?;
    Ok(ModeList { modes, problems: logged(all.problems()) })
}

async fn get_models(context: Context, request: ModelsRequest) -> Result<ModelList> {
    let models = context.call::<Models>(LIST_MODELS, &request).await;
    if let Err(error) = &models {
        warn!("the models cannot be listed: {error}");
    }
    respond(&context, MODELS_RESPONSE, models.as_ref().unwrap_or(&Models::new())).await?;
    Ok(ModelList { models: models? })
}

fn brief(context: Context, request: BriefRequest) -> Result<Brief> {
    let directory = context.caller().directory();
    let (commands, problems) = slash::used_in(context.caller(), &request.prompt);
    logged(problems);
    let mut brief = Brief::default();
    brief.prompt = slash::expand(&request.prompt, &commands);
    let mut switches = commands.iter().filter_map(|command| Some((command, command.mode.as_deref()?)));
    let switch = switches.next();
    if let Some((first, slug)) = switch
        && let Some((other, wanted)) = switches.find(|(_, wanted)| *wanted != slug)
    {
        return Err(Error::failed(format_args!(
            "/{} needs the mode `{slug}`, and /{} the mode `{wanted}`; send them one at a time",
            first.name, other.name
        )));
    }
    let slug = switch.map(|(_, slug)| slug).or(request.mode.as_deref()).unwrap_or(DEFAULT_MODE);
    let modes = Modes::load(directory, &request.custom_modes);
    logged(modes.problems());
    brief.mode = match (modes.find(slug).map_err(Error::failed)?, switch) {
        (Some(mode), _) => Some(mode),
        // Only a client may name one of the agent's own modes: some of them stop it from asking.
        (None, None) => Some(Mode::standard(slug)),
        (None, Some((command, _))) => {
            let known: Vec<_> = modes.names().into_iter().map(|mode| mode.slug).collect();
            let path = &command.file_path;
            return Err(Error::failed(format_args!(
                "{path}: there is no mode `{slug}`; the modes are {}",
                known.join(", ")
            )));
        }
    };
    (brief.instructions, brief.notices) = rules::load(directory, slug);
    let file = directory.join(".rooignore");
    // To go on without it would lift a restriction.
    brief.ignored = text::read(&file)
        .map_err(|problem| Error::failed(format_args!("cannot read .rooignore: {problem}")))?
        .unwrap_or_default();
    // One that a link brings from elsewhere holds, but must not be sent to a model.
    if !brief.ignored.trim().is_empty() && file.canonicalize().is_ok_and(|real| real.starts_with(directory)) {
        let patterns = brief.ignored.trim();
        brief.instructions += &format!(
            "Do not read or change the files that these patterns name:\n<rooignore>\n{patterns}\n</rooignore>"
        );
    }
    Ok(brief)
}
