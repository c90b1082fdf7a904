//! The commands that the host answers itself.

use hotplate_protocol::host::*;
use hotplate_protocol::{Caller, Command, Error, ErrorCode, decode};

use super::{Origin, Place};
use crate::plugins::LoadRequest;
use crate::state::{State, to_json};

macro_rules! host_commands {
    ($($command:ty),*) => {
        pub const NAMES: [&str; [$(<$command>::NAME),*].len()] = [$(<$command>::NAME),*];

        fn describe_own_commands() -> Vec<CommandInfo> {
            vec![$(CommandInfo::of::<$command, <$command as Command>::Output>(<$command>::NAME)),*]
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
    Shutdown
);

pub const HOST_EVENTS: [&str; 5] =
    [CLIENT_CONNECTED, CLIENT_DISCONNECTED, PLUGIN_LOADED, PLUGIN_UNLOADED, PLUGIN_FAILED];

pub fn is_host_command(name: &str) -> bool {
    NAMES.contains(&name)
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
        let result = match command {
            Authenticate::NAME => {
                connection().and_then(|_| decode::<Authenticate>(data)).map(|_| to_json(&()))?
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
            Describe::NAME => to_json(&self.describe()),
            GetStatus::NAME => to_json(&self.status()),
            ListPlugins::NAME => to_json(&self.plugins.list()),
            ReloadPlugin::NAME => {
                return self
                    .ask_loader(LoadRequest::Reload { name: decode::<ReloadPlugin>(data)?.name, call: id });
            }
            TryPlugin::NAME => {
                let path = caller.directory().join(decode::<TryPlugin>(data)?.path);
                if self.has_finished_sending(connection()?) || self.calls.request_id(id).is_none() {
                    let problem = "`TryPlugin` needs a requestId, and a connection that stays open";
                    return Err(Error::new(ErrorCode::Failed, problem));
                }
                self.calls.0.entry(id).and_modify(|call| call.place = Place::Trial);
                return self.ask_loader(LoadRequest::Try { path, call: id });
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

    fn describe(&self) -> Description {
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

    fn status(&self) -> Status {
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
