//! The commands that the host answers itself. A new one is a row of `COMMANDS`, and the function that the row names.

use std::time::Duration;

use base64::Engine;
use hotplate_protocol::access::{CreateToken, DropGrants, ListTokens, RevokeToken, TOKEN_VARIABLE, grant};
use hotplate_protocol::host::*;
use hotplate_protocol::job::{CancelPluginJob, FollowPluginJob, ListPluginJobs};
use hotplate_protocol::journal::{ReadAuditTrail, ReadPluginLog};
use hotplate_protocol::restart::{DrainHost, RestartHost};
use hotplate_protocol::schedule::{AdvanceTestClock, ListPluginSchedules, RunPluginSchedule};
use hotplate_protocol::{
    Caller, Command, Effect as CommandEffect, Error, ErrorCode, decode, unknown_command,
};
use schemars::JsonSchema;

use super::router::{Router, host_is_stopping};
use crate::base::{CallId, ClientId, ENTRY_COST, to_json};
use crate::boundary::{Effect, Filter, JobName, JournalQuery, LoadRequest, Permit, TokenRequest, hash_token};
use crate::tables::calls::{CallState, Held, Lookup, LookupPurpose, Origin, Wait};
use crate::tables::job_run::Interest;

static COMMANDS: &[HostCommand] = &[
    HostCommand::of::<Authenticate>(authenticate).for_connections().for_any_token().skipping_hooks(),
    HostCommand::of::<Subscribe>(subscribe).for_connections().for_any_token(),
    HostCommand::of::<CancelRequest>(cancel_request).for_connections().for_any_token().skipping_hooks(),
    HostCommand::of::<DropGrants>(drop_grants).for_connections().for_any_token().skipping_hooks(),
    HostCommand::of::<Describe>(describe).reading().for_any_token(),
    HostCommand::of::<GetStatus>(get_status).reading().skipping_hooks(),
    HostCommand::of::<CompareSettings>(compare_settings).for_connections().for_any_token().skipping_hooks(),
    HostCommand::of::<ListPlugins>(list_plugins).reading().skipping_hooks(),
    HostCommand::of::<ReloadPlugin>(reload_plugin).naming(&["name"]).for_admins().skipping_hooks(),
    HostCommand::of::<TryPlugin>(try_plugin).for_admins().for_connections(),
    HostCommand::of::<AddPlugin>(add_plugin).naming(&["manifest.name", "dryRun"]).for_admins(),
    // Only someone who could replace the library by hand can stage one.
    HostCommand::of::<AddStagedPlugin>(add_staged_plugin).for_admins().skipping_hooks(),
    HostCommand::of::<RollBackPlugin>(roll_back_plugin).naming(&["name", "dryRun"]).for_admins(),
    HostCommand::of::<ListPluginRollbacks>(list_rollbacks).reading().polled().for_admins(),
    HostCommand::of::<RemovePlugin>(remove_plugin).naming(&["name"]).for_admins(),
    HostCommand::of::<ListPluginJobs>(list_jobs).reading(),
    HostCommand::of::<FollowPluginJob>(follow_job),
    HostCommand::of::<CancelPluginJob>(cancel_job),
    HostCommand::of::<ListPluginSchedules>(list_schedules).reading().polled().for_admins(),
    HostCommand::of::<RunPluginSchedule>(run_schedule).naming(&["plugin", "name"]).for_admins(),
    HostCommand::of::<AdvanceTestClock>(advance_clock).for_admins().skipping_hooks().for_tests(),
    HostCommand::of::<CreateToken>(create_token).naming(&["name"]).for_admins(),
    HostCommand::of::<ListTokens>(list_tokens).reading().for_admins(),
    HostCommand::of::<RevokeToken>(revoke_token).naming(&["name"]).for_admins(),
    HostCommand::of::<ReadAuditTrail>(read_audit_trail).for_admins().reading().polled(),
    HostCommand::of::<ReadPluginLog>(read_plugin_log).for_admins().reading().polled(),
    HostCommand::of::<RestartHost>(restart).naming(&["version", "pid"]).for_admins().skipping_hooks(),
    HostCommand::of::<DrainHost>(drain).for_admins().skipping_hooks(),
    HostCommand::of::<Shutdown>(shutdown).for_admins().skipping_hooks(),
];

/// The result, or `None` if that comes later.
type Outcome = Result<Option<Vec<u8>>, Error>;

struct Invocation<'a> {
    id: CallId,
    command: &'static str,
    origin: Origin,
    caller: &'a Caller,
    data: &'a [u8],
}

impl Invocation<'_> {
    fn connection(&self) -> Result<ClientId, Error> {
        self.origin.client().ok_or_else(|| {
            Error::new(
                ErrorCode::Forbidden,
                format_args!("`{}` is for connections, not plugins", self.command),
            )
        })
    }
}

struct HostCommand {
    name: &'static str,
    describe: fn(&str) -> CommandInfo,
    run: fn(&mut Router, &Invocation<'_>) -> Outcome,
    grant: Option<&'static str>,
    audited_fields: &'static [&'static str],
    is_reading: bool,
    is_polled: bool,
    is_for_connections: bool,
    is_for_any_token: bool,
    skips_hooks: bool,
    is_for_tests: bool,
}

impl HostCommand {
    const fn of<C>(run: fn(&mut Router, &Invocation<'_>) -> Outcome) -> Self
    where
        C: Command<Output: JsonSchema> + JsonSchema,
    {
        let describe = CommandInfo::of::<C, C::Output>;
        Self {
            name: C::NAME,
            describe,
            run,
            grant: None,
            audited_fields: &[],
            is_reading: false,
            is_polled: false,
            is_for_connections: false,
            is_for_any_token: false,
            skips_hooks: false,
            is_for_tests: false,
        }
    }

    const fn for_admins(self) -> Self {
        Self { grant: Some(grant::ADMIN), ..self }
    }

    /// The audit trail has these fields of its result or its data.
    const fn naming(self, audited_fields: &'static [&'static str]) -> Self {
        Self { audited_fields, ..self }
    }

    const fn reading(self) -> Self {
        Self { is_reading: true, ..self }
    }

    /// Whoever is watching calls it all the time, which would fill the audit trail.
    const fn polled(self) -> Self {
        Self { is_polled: true, ..self }
    }

    /// It acts on the connection that sends it, so neither a plugin nor an HTTP request can.
    const fn for_connections(self) -> Self {
        Self { is_for_connections: true, ..self }
    }

    /// A token's list of commands need not name it, since it does nothing but what the token's other limits allow.
    const fn for_any_token(self) -> Self {
        Self { is_for_any_token: true, ..self }
    }

    /// It is needed in order to find and repair a hook that is down.
    const fn skipping_hooks(self) -> Self {
        Self { skips_hooks: true, ..self }
    }

    /// Only a test's host has it, and even that does not list it.
    const fn for_tests(self) -> Self {
        Self { is_for_tests: true, ..self }
    }
}

fn listed() -> impl Iterator<Item = &'static HostCommand> {
    COMMANDS.iter().filter(|command| !command.is_for_tests)
}

fn find(name: &str) -> Option<&'static HostCommand> {
    COMMANDS.iter().find(|command| command.name == name)
}

pub fn is_host_command(name: &str) -> bool {
    find(name).is_some()
}

/// Whether a command needs a connection that lasts.
pub fn is_for_connections(name: &str) -> bool {
    find(name).is_some_and(|command| command.is_for_connections)
}

pub(super) fn grant_for(name: &str) -> Option<&'static str> {
    find(name)?.grant
}

pub(super) fn audit_of(name: &str) -> Option<Audit> {
    let command = find(name).filter(|command| command.grant.is_some())?;
    let fields = command.audited_fields.iter().map(|&field| field.to_owned());
    Some(if command.is_polled { Audit::Never } else { Audit::Naming(fields.collect()) })
}

pub(super) fn skips_hooks(name: &str) -> bool {
    find(name).is_some_and(|command| command.skips_hooks)
}

/// Whether a token's list of commands, if there is one, lets it call this.
pub(super) fn may_call(permit: Option<&Permit>, name: &str) -> bool {
    permit.is_none_or(|permit| permit.lists_command(name))
        || find(name).is_some_and(|command| command.is_for_any_token)
}

pub(super) fn host_command_names() -> impl Iterator<Item = &'static str> {
    listed().map(|command| command.name)
}

pub(super) fn describe_all() -> impl Iterator<Item = CommandInfo> {
    listed().map(|command| CommandInfo {
        grant: command.grant.map(Into::into),
        effect: command.is_reading.then_some(CommandEffect::Read),
        ..(command.describe)(command.name)
    })
}

impl Router {
    pub(super) fn run_host_command(&mut self, id: CallId, caller: &Caller, data: &[u8]) -> Result<(), Error> {
        let Some(call) = self.calls.get(id) else { return Ok(()) };
        let command = find(&call.command).filter(|command| self.identity.is_test || !command.is_for_tests);
        let command = command.ok_or_else(|| self.unknown_command(&call.command))?;
        let invocation = Invocation { id, command: command.name, origin: call.origin.clone(), caller, data };
        if command.is_for_connections {
            invocation.connection()?;
        }
        if let Some(result) = (command.run)(self, &invocation)? {
            self.finish_call(id, Ok(&result));
        }
        Ok(())
    }

    fn unknown_command(&self, command: &str) -> Error {
        let known = self.routes.iter().filter(|route| !route.is_internal).map(|route| &*route.command);
        unknown_command(command, known.chain(listed().map(|command| command.name)), &self.list_plugins())
    }
}

fn answer(result: &impl serde::Serialize) -> Outcome {
    Ok(Some(to_json(result)))
}

fn authenticate(_: &mut Router, call: &Invocation<'_>) -> Outcome {
    let Authenticate { token } = decode(call.data)?;
    // Whether that other token is valid is not said: this is not rate-limited.
    if call.caller.token().is_some()
        && call.origin.permit().is_some_and(|permit| !permit.has_hash(&hash_token(&token)))
    {
        return Err(Error::new(ErrorCode::Conflict, "this connection has authenticated with another token"));
    }
    answer(&())
}

fn drop_grants(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let (DropGrants { except }, client) = (decode(call.data)?, call.connection()?);
    // Not the call's own caller, which is from before any other that was sent with it.
    let caller = router.clients.get(client).map_or(call.caller, |client| client.caller());
    except.iter().try_for_each(|grant| caller.require(grant, "keeping it"))?;
    router.clients.keep_only_grants(client, except);
    answer(&())
}

fn subscribe(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let (client, mut request) = (call.connection()?, decode::<Subscribe>(call.data)?);
    let Some((path, budget)) =
        request.directory.take().zip(router.clients.get(client).map(|client| client.budget()))
    else {
        return router.subscribe_client(client, request).map(Some);
    };
    let wait = Wait::Directory(Lookup { path, purpose: LookupPurpose::Subscription(request) });
    let held = Held::new(wait, call.caller, b"", budget.charge(call.data.len() + ENTRY_COST));
    router.clients.put_back_arriving(client, call.id);
    router.look_up(call.id, held);
    Ok(None)
}

fn cancel_request(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let CancelRequest { request_id } = decode(call.data)?;
    let mut targets = router.clients.calls_of(call.connection()?);
    targets.retain(|&id| {
        id != call.id
            && router.calls.get(id).is_some_and(|other| other.origin.request_id() == Some(&request_id))
    });
    if targets.is_empty() {
        return Err(Error::new(
            ErrorCode::NotFound,
            "this connection has no call in flight with that requestId",
        ));
    }
    let cancelled = Error::new(ErrorCode::Cancelled, "the call was cancelled");
    targets.into_iter().for_each(|id| router.abort_call(id, &cancelled));
    answer(&())
}

fn describe(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    if router.ask_for_schemas() {
        return router.wait_for_schemas(call.id, call.caller).map(|()| None);
    }
    let mut all = router.describe();
    all.commands
        .retain(|command| may_call(router.permit_behind(&call.origin, call.caller), &command.info.name));
    for Owned { info, .. } in &mut all.commands {
        info.forbidden = info.grant.as_ref().is_some_and(|grant| !call.caller.has_grant(grant));
    }
    answer(&all)
}

fn get_status(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    // Not counting the call that asks.
    let status = Status { calls_in_flight: router.calls.len().saturating_sub(1), ..router.status() };
    if call.caller.has_grant(grant::ADMIN) {
        return answer(&status);
    }
    let workspace = call.caller.directory_str().to_owned();
    answer(&Status {
        workspace,
        data_dir: String::new(),
        config_problem: None,
        clients: Vec::new(),
        jobs: Vec::new(),
        old_hosts: Vec::new(),
        ..status
    })
}

fn compare_settings(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    answer(&router.compare_settings(&decode::<CompareSettings>(call.data)?.digests, call.caller)?)
}

fn list_plugins(router: &mut Router, _: &Invocation<'_>) -> Outcome {
    answer(&router.list_plugins())
}

fn list_jobs(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    answer(&router.summarise_jobs(call.caller))
}

/// `None` if the call has been passed to the host that runs the job.
fn own_job(router: &mut Router, call: &Invocation<'_>) -> Result<Option<JobName>, Error> {
    let address = decode(call.data)?;
    let found = router.job_at(&address, &call.origin, call.caller);
    if router.pass_to_owner(call.id, &address, &found, call.caller, call.data)? {
        Ok(None)
    } else {
        found.map(Some)
    }
}

fn follow_job(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    if let Some(job) = own_job(router, call)? {
        let FollowPluginJob { fail_if_cancelled, .. } = decode(call.data)?;
        let interest =
            if fail_if_cancelled { Interest::ProgressAndCompletion } else { Interest::ProgressAndOutcome };
        router.watch_job(call.id, &job, interest);
        if let (Some(job), Some(client)) = (router.jobs.get_mut(&job), call.caller.client()) {
            job.run_mut().add_follower(client);
        }
    }
    Ok(None)
}

fn cancel_job(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    if let Some(job) = own_job(router, call)? {
        router.watch_job(call.id, &job, Interest::End);
        router.cancel_job(&job);
    }
    Ok(None)
}

fn list_schedules(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    router.list_schedules(call.id);
    Ok(None)
}

fn run_schedule(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    router.run_schedule(call.id, &decode(call.data)?).map(|()| None)
}

fn advance_clock(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
    let time = Duration::from_millis(decode::<AdvanceTestClock>(call.data)?.ms);
    if router.timetable.skipped() + time > CENTURY {
        return Err(Error::invalid("ms", "the clock can be up to 100 years ahead"));
    }
    answer(&router.advance_clock(router.now, time))
}

fn reload_plugin(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    ask_loader(router, call, LoadRequest::Reload { name: decode::<ReloadPlugin>(call.data)?.name })
}

fn try_plugin(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let TryPlugin { path, library } = decode(call.data)?;
    let (path, library) =
        (call.caller.directory().join(path), library.as_deref().map(from_base64).transpose()?);
    let is_open = router.clients.get(call.connection()?).is_some_and(|client| !client.has_finished_sending());
    if !is_open || call.origin.request_id().is_none() {
        return Err(Error::new(
            ErrorCode::Failed,
            "`TryPlugin` needs a requestId, and a connection that stays open",
        ));
    }
    router.calls.set_state(call.id, CallState::Trial, router.now, None);
    // The client is about to be told to repeat it on the new host.
    if router.is_replaced() {
        return Ok(None);
    }
    ask_loader(router, call, LoadRequest::Try { path, library })
}

fn add_plugin(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let AddPlugin { library, dry_run } = decode(call.data)?;
    ask_loader(router, call, LoadRequest::Add { library: from_base64(&library)?, dry_run })
}

fn add_staged_plugin(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let AddStagedPlugin { paths, remove } = decode(call.data)?;
    ask_loader(
        router,
        call,
        LoadRequest::AddStaged { paths: paths.into_iter().map(Into::into).collect(), remove },
    )
}

fn roll_back_plugin(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let RollBackPlugin { name, dry_run } = decode(call.data)?;
    ask_loader(router, call, LoadRequest::RollBack { name, dry_run })
}

fn list_rollbacks(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let plugins = router.plugins.list().into_iter().map(|plugin| plugin.name).collect();
    ask_loader(router, call, LoadRequest::ListRollbacks { plugins })
}

fn remove_plugin(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    ask_loader(router, call, LoadRequest::Remove { name: decode::<RemovePlugin>(call.data)?.name })
}

fn from_base64(library: &str) -> Result<Vec<u8>, Error> {
    base64::prelude::BASE64_STANDARD.decode(library).map_err(|_| Error::invalid("library", "expected base64"))
}

fn ask_loader(router: &mut Router, call: &Invocation<'_>, request: LoadRequest) -> Outcome {
    if router.is_stopping() {
        return Err(host_is_stopping());
    }
    let charge = router.loads.admit(
        call.data.len(),
        router.limits().plugin_queue,
        "too many libraries are waiting to be loaded",
    )?;
    router.effects.push(Effect::Load(call.id, request, charge));
    Ok(None)
}

fn create_token(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    if call.caller.directories().is_some()
        || router.permit_behind(&call.origin, call.caller).is_some_and(|permit| !permit.is_unlimited())
    {
        return Err(Error::new(ErrorCode::Forbidden, "a token that has limits may not make others"));
    }
    let request: CreateToken = decode(call.data)?;
    let CreateToken { name, scope } = &request;
    let is_word = |word: &str| {
        (1..=64).contains(&word.len())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
    };
    if !is_word(name) || name == TOKEN_VARIABLE {
        return Err(Error::invalid("name", "use 1 to 64 letters, digits and . _ - @"));
    }
    if !scope.grants.iter().all(|grant| is_word(grant)) {
        return Err(Error::invalid("grants", "each is one word, such as shell"));
    }
    for (field, globs) in [("commands", &scope.commands), ("events", &scope.events)] {
        Filter::check_globs(field, globs.as_deref().unwrap_or_default())?;
    }
    if scope.directories.as_ref().is_some_and(|paths| paths.is_empty() || paths.iter().any(String::is_empty))
    {
        return Err(Error::invalid("directories", "name at least one, or leave this out"));
    }
    edit_tokens(router, call, TokenRequest::Create { caller: call.caller.clone(), request })
}

fn list_tokens(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    edit_tokens(router, call, TokenRequest::List)
}

fn revoke_token(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    edit_tokens(router, call, TokenRequest::Revoke { name: decode::<RevokeToken>(call.data)?.name })
}

fn edit_tokens(router: &mut Router, call: &Invocation<'_>, request: TokenRequest) -> Outcome {
    let charge = router.token_edits.admit(
        call.data.len(),
        router.limits().plugin_queue,
        "too many calls are waiting for the tokens' file",
    )?;
    router.effects.push(Effect::EditTokens(call.id, Box::new(request), charge));
    Ok(None)
}

fn read_audit_trail(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    read_journal(router, call, JournalQuery::Audit(decode::<Option<_>>(call.data)?.unwrap_or_default()))
}

fn read_plugin_log(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    read_journal(router, call, JournalQuery::Log(decode::<Option<_>>(call.data)?.unwrap_or_default()))
}

fn read_journal(router: &mut Router, call: &Invocation<'_>, query: JournalQuery) -> Outcome {
    if call.caller.directories().is_some() {
        let problem = "it covers all directories, and this token is limited to some";
        return Err(Error::new(ErrorCode::Forbidden, problem));
    }
    // Each may hold a page of up to a frame.
    let bytes = call.data.len() + router.limits().frame;
    let limit = router.limits().plugin_queue;
    let charge = router.journal_reads.admit(bytes, limit, "too many calls are reading the logs")?;
    router.effects.push(Effect::ReadJournal(call.id, Box::new(query), charge));
    Ok(None)
}

fn restart(router: &mut Router, call: &Invocation<'_>) -> Outcome {
    let RestartHost { executable } = decode::<Option<_>>(call.data)?.unwrap_or_default();
    // A locked bundle lets no token choose the code that runs.
    if executable.is_some() && call.caller.access().is_some() {
        return Err(Error::new(ErrorCode::Forbidden, "only the host's own user may name an executable"));
    }
    router.begin_restart(call.id, executable.map(|path| call.caller.directory().join(path))).map(|()| None)
}

fn drain(router: &mut Router, _: &Invocation<'_>) -> Outcome {
    router.begin_drain().map(|()| None)
}

fn shutdown(router: &mut Router, _: &Invocation<'_>) -> Outcome {
    router.begin_stopping();
    answer(&())
}
