//! The commands that the host answers itself.

use base64::Engine;
use hotplate_protocol::access::{CreateToken, ListTokens, RevokeToken, grant};
use hotplate_protocol::host::*;
use hotplate_protocol::{Caller, Command, Error, ErrorCode, decode};

use super::{Origin, Place};
use crate::plugins::LoadRequest;
use crate::state::{State, to_json};

macro_rules! host_commands {
    ($($command:ty),*) => {
        pub const NAMES: [&str; [$(<$command>::NAME),*].len()] = [$(<$command>::NAME),*];

        fn describe_own_commands() -> Vec<CommandInfo> {
            let all = [$(CommandInfo::of::<$command, <$command as Command>::Output>(<$command>::NAME)),*];
            all.map(|info| CommandInfo { grant: grant_for(&info.name).map(Into::into), ..info }).into()
        }
    };
}

host_commands!(
    Authenticate,
    Subscribe,
    CancelRequest,
    Describe,
    GetStatus,
    ListPlugins,
    ReloadPlugin,
    TryPlugin,
    AddPlugin,
    RemovePlugin,
    CreateToken,
    ListTokens,
    RevokeToken,
    Shutdown
);

pub const HOST_EVENTS: [&str; 5] =
    [CLIENT_CONNECTED, CLIENT_DISCONNECTED, PLUGIN_LOADED, PLUGIN_UNLOADED, PLUGIN_FAILED];

pub fn is_host_command(name: &str) -> bool {
    NAMES.contains(&name)
}

pub fn is_for_connections(name: &str) -> bool {
    [Authenticate::NAME, Subscribe::NAME, CancelRequest::NAME, TryPlugin::NAME].contains(&name)
}

pub fn grant_for(name: &str) -> Option<&'static str> {
    const ADMINISTRATIVE: [&str; 8] = [
        ReloadPlugin::NAME,
        TryPlugin::NAME,
        AddPlugin::NAME,
        RemovePlugin::NAME,
        CreateToken::NAME,
        ListTokens::NAME,
        RevokeToken::NAME,
        Shutdown::NAME,
    ];
    ADMINISTRATIVE.contains(&name).then_some(grant::ADMIN)
}

fn from_base64(library: &str) -> Result<Vec<u8>, Error> {
    base64::prelude::BASE64_STANDARD.decode(library).map_err(|_| Error::invalid("library", "expected base64"))
}

impl State {
    pub(super) fn run_host_command(
        &mut self,
        id: u64,
        command: &str,
        origin: &Origin,
        caller: &Caller,
        data: &[u8],
    ) -> Result<(), Error> {
        let connection = || match origin {
            Origin::Client { client, .. } => Ok(*client),
            _ => Err(Error::new(
                ErrorCode::Forbidden,
                format_args!("`{command}` is for connections, not plugins"),
            )),
        };
        let permit = origin.client().and_then(|client| self.clients.permit_of(client)).cloned();
        let result = match command {
            Authenticate::NAME => {
                let Authenticate { token } = connection().and_then(|_| decode(data))?;
                // Whether that other token is valid is not said: this is not rate-limited.
                if caller.token().is_some() && permit.is_some_and(|permit| !permit.is_for(&token)) {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        "this connection has authenticated with another token",
                    ));
                }
                to_json(&())
            }
            Subscribe::NAME => {
                let (filter, subscribed) = self.plan_subscription(decode(data)?, caller)?;
                let replay_after = Some(subscribed.seq).filter(|&seq| seq < self.ring.latest());
                self.set_filter(connection()?, filter, replay_after);
                to_json(&subscribed)
            }
            CancelRequest::NAME => {
                let (mut calls, request) =
                    (self.calls_in_flight(connection()?), decode::<CancelRequest>(data)?.request_id);
                calls.retain(|&call| call != id && self.calls.request_id(call) == Some(&request));
                if calls.is_empty() {
                    return Err(Error::new(
                        ErrorCode::NotFound,
                        "this connection has no call in flight with that requestId",
                    ));
                }
                calls.into_iter().for_each(|call| {
                    self.abort_call(call, &Error::new(ErrorCode::Cancelled, "the call was cancelled"))
                });
                to_json(&())
            }
            Describe::NAME => {
                let mut all = self.describe();
                all.commands.retain(|command| {
                    permit.as_ref().is_none_or(|permit| permit.may_call(&command.info.name))
                });
                to_json(&all)
            }
            GetStatus::NAME if caller.has_grant(grant::ADMIN) => to_json(&self.status()),
            GetStatus::NAME => to_json(&Status {
                workspace: caller.directory_str().to_owned(),
                data_dir: String::new(),
                config_problem: None,
                clients: Vec::new(),
                jobs: Vec::new(),
                ..self.status()
            }),
            CreateToken::NAME
                if caller.directories().is_some() || permit.is_some_and(|permit| !permit.is_unlimited()) =>
            {
                return Err(Error::new(ErrorCode::Forbidden, "a token that has limits may not make others"));
            }
            CreateToken::NAME => return self.create_token(id, caller, decode(data)?),
            ListTokens::NAME => {
                self.list_tokens(id);
                return Ok(());
            }
            RevokeToken::NAME => return decode(data).map(|request| self.revoke_token(id, request)),
            ListPlugins::NAME => to_json(&self.plugins.list()),
            ReloadPlugin::NAME => {
                return self
                    .ask_loader(LoadRequest::Reload { name: decode::<ReloadPlugin>(data)?.name, call: id });
            }
            TryPlugin::NAME => {
                let TryPlugin { path, library } = decode(data)?;
                let (path, library) =
                    (caller.directory().join(path), library.as_deref().map(from_base64).transpose()?);
                if self.has_finished_sending(connection()?) || self.calls.request_id(id).is_none() {
                    let problem = "`TryPlugin` needs a requestId, and a connection that stays open";
                    return Err(Error::new(ErrorCode::Failed, problem));
                }
                self.calls.0.entry(id).and_modify(|call| call.place = Place::Trial);
                return self.ask_loader(LoadRequest::Try { path, library, call: id });
            }
            AddPlugin::NAME => {
                let AddPlugin { library, dry_run } = decode(data)?;
                return self.ask_loader(LoadRequest::Add {
                    library: from_base64(&library)?,
                    dry_run,
                    call: id,
                });
            }
            RemovePlugin::NAME => {
                return self
                    .ask_loader(LoadRequest::Remove { name: decode::<RemovePlugin>(data)?.name, call: id });
            }
            Shutdown::NAME => {
                self.stop.cancel();
                to_json(&())
            }
            _ => return Err(self.unknown_command(command)),
        };
        self.finish_call(id, Ok(&result));
        Ok(())
    }

    fn ask_loader(&self, request: LoadRequest) -> Result<(), Error> {
        self.loads.send(request).map_err(|_| Error::new(ErrorCode::Unavailable, "the host is stopping"))
    }

    pub fn describe(&self) -> Description {
        fn owned<T>(
            plugin: Option<&String>,
            items: impl IntoIterator<Item = T>,
        ) -> impl Iterator<Item = Owned<T>> {
            items.into_iter().map(move |info| Owned { plugin: plugin.cloned(), info })
        }
        let own_events = HOST_EVENTS.map(|name| match name {
            CLIENT_CONNECTED | CLIENT_DISCONNECTED => EventInfo::of::<ClientInfo>(name, false),
            _ => EventInfo::of::<PluginInfo>(name, false),
        });
        let mut all = Description {
            commands: owned(None, describe_own_commands()).collect(),
            events: owned(None, own_events).collect(),
        };
        for manifest in self.plugins.manifests() {
            all.commands.extend(owned(Some(&manifest.name), manifest.commands.iter().cloned()));
            all.events.extend(owned(Some(&manifest.name), manifest.events.iter().cloned()));
        }
        all
    }

    pub fn status(&self) -> Status {
        let identity = &self.identity;
        Status {
            host_id: identity.id.clone(),
            version: crate::VERSION.to_owned(),
            pid: std::process::id(),
            uptime_ms: identity.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            private: identity.private,
            workspace: identity.caller.directory_str().to_owned(),
            data_dir: identity.settings.config.data_dir.display().to_string(),
            config_problem: self.config_problem.clone(),
            listeners: identity.listeners.clone(),
            clients: self.clients.connected(),
            plugins: self.plugins.list(),
            draining: self.plugins.draining(),
            jobs: self.list_jobs(),
            // Not counting the call that asks.
            calls_in_flight: self.calls.len().saturating_sub(1),
            children: self.children.relays.len(),
            seq: self.ring.latest(),
            disconnects: self.clients.disconnects(),
        }
    }
}
