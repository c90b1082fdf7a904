//! One child's sandbox as its keeper holds it, from before the fork until all its processes have gone.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;

use hotplate_protocol::link::{SandboxNews, Spawn};
use hotplate_protocol::{HostPattern, NetworkMode};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use rustix::process::{Pid, WaitStatus};

use super::confinement::Confinement;
use super::filter::Needs;
use super::landlock_rules;
use super::network::{Gate, proxy};
use super::places::{Places, PrivateDirs, Writes};
use super::reporter::Reporter;
use super::supervisor::{self, Sockets, Supervisor, Tracer};
use crate::fence::Fence;

pub struct Sandbox {
    writes: Arc<Mutex<Writes>>,
    private_dirs: PrivateDirs,
    warnings: Vec<String>,
    /// Unless the network is open: our proxy's port, and the user's own proxy.
    proxy: Option<(TcpListener, Matcher)>,
    hosts: Vec<HostPattern>,
    asks_for_hosts: bool,
    /// The child sends its filter's listener down this, if it has one.
    from_child: UnixStream,
    tracer: Option<Tracer>,
}

/// Fails with what this system lacks.
pub fn check_support(is_network_closed: bool) -> io::Result<()> {
    landlock_rules::check_support()?;
    supervisor::check_support(is_network_closed)
}

impl Sandbox {
    /// Whatever can fail with a cause does so here. Sets the variables of `command`, whose child must enter the confinement.
    pub fn prepare(spawn: &Spawn, fence: &Fence, command: &mut Command) -> io::Result<(Self, Confinement)> {
        let is_closed = spawn.network.mode.unwrap_or(fence.network) == NetworkMode::Closed;
        let scopes_signals = landlock_rules::check_support()?;
        supervisor::check_support(is_closed)?;
        let mut places = Places::find(spawn, fence)?;
        let private_dirs = PrivateDirs::create(spawn, fence, &mut places, command)?;
        let rules = landlock_rules::for_places(&places)?;
        let listener = is_closed.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;
        if let Some(listener) = &listener {
            command.envs(proxy::variables(listener.local_addr()?));
        }
        let (from_child, to_keeper) = UnixStream::pair()?;
        let sandbox = Self {
            warnings: std::mem::take(&mut places.warnings),
            writes: Arc::new(Mutex::new(Writes::new(places))),
            private_dirs,
            proxy: listener.map(|listener| (listener, proxy::users_own(&spawn.env, &fence.proxy_variables))),
            hosts: [&fence.hosts[..], &spawn.network.hosts].concat(),
            asks_for_hosts: spawn.asks_for_hosts,
            from_child,
            tracer: None,
        };
        let needs = Needs { sockets: is_closed, signals: !scopes_signals };
        Ok((sandbox, Confinement::new(rules, needs, to_keeper)))
    }

    /// Call it once the child has started, which can change nothing until then. It starts threads.
    pub fn supervise(
        &mut self,
        child: Pid,
        report: impl Fn(SandboxNews) + Send + Sync + 'static,
    ) -> io::Result<Arc<Gate>> {
        let reporter = Arc::new(Reporter::new(report));
        self.warnings.drain(..).for_each(|warning| reporter.refused(warning.clone(), warning));
        let gate =
            Arc::new(Gate::new(std::mem::take(&mut self.hosts), self.asks_for_hosts, reporter.clone()));
        let proxy =
            self.proxy.take().map(|(listener, own)| proxy::start(listener, own, gate.clone())).transpose()?;
        let sockets = Sockets::new(gate.clone(), proxy, self.private_dirs.created_at());
        self.tracer =
            Supervisor::new(self.writes.clone(), sockets, reporter).start(child, &self.from_child)?;
        self.private_dirs.remove_expired_caches();
        Ok(gate)
    }

    /// Pass it each status from `wait` that is not an ending. Those come if the child is traced.
    pub fn take_stop(&mut self, thread: Pid, status: WaitStatus) {
        self.tracer.iter_mut().for_each(|tracer| tracer.take_stop(thread, status));
    }

    /// Await it beside the signal that a child has changed. Cancel safe.
    pub async fn finish_slow_call(&mut self) {
        match &mut self.tracer {
            Some(tracer) => tracer.finish_slow_call().await,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.writes.lock().remove_scratch_files();
    }
}
