//! Opening a link: the plugin's thread, its runtime and the handshake.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hotplate_abi::Port;
use hotplate_protocol::link::{self, Blocked, HostHello, Kind, Message, PluginHello};
use tokio::sync::mpsc;
use tracing::Dispatch;
use tracing::dispatcher::{self, DefaultGuard};

use crate::dispatch::Dispatcher;
use crate::error::{Error, Result};
use crate::host_link::HostLink;
use crate::plugin::{IntoPlugin, Plugin};
use crate::shortcut::Shortcut;
use crate::watchdog::Watchdog;
use crate::{logging, panics};

/// Unbounded because a send may not block; the host's credit windows bound it.
type Inbound = mpsc::UnboundedReceiver<Vec<u8>>;

/// What [`export!`](crate::export) calls.
pub fn open<P: IntoPlugin>(
    sink: Port,
    version: &'static str,
    setup: impl FnOnce(Plugin) -> P + Send + 'static,
) -> Port {
    let (sender, inbound) = mpsc::unbounded_channel();
    let setup = Box::new(|plugin| setup(plugin).into_plugin());
    let shortcut = Arc::<Shortcut>::default();
    let theirs = shortcut.clone();
    // If the thread cannot start, the sink is dropped, which tells the host.
    let _ = std::thread::Builder::new()
        .name("plugin".into())
        .spawn(move || run(sink, inbound, &theirs, version, setup));
    Port::new(move |bytes| {
        if !shortcut.takes(bytes) {
            let _ = sender.send(bytes.to_vec());
        }
    })
}

fn run(
    sink: Port,
    mut inbound: Inbound,
    shortcut: &Arc<Shortcut>,
    version: &str,
    setup: Box<dyn FnOnce(Plugin) -> Result<Plugin>>,
) {
    let Some(first) = inbound.blocking_recv() else { return };
    let mut rest = &first[..];
    let logger = Arc::new(OnceLock::new());
    let (hello, runtime) =
        match read_hello(&mut rest).and_then(|hello| Ok((hello, build_runtime(logger.clone(), shortcut)?))) {
            Ok(ready) => ready,
            Err(error) => {
                let mut out = Vec::new();
                link::write_outcome(&mut out, 0, Err(&error.0));
                return sink.send(&out);
            }
        };
    crate::child::withhold_variables(&hello.secret_variables);
    crate::secret::WITHHELD.fetch_or(hello.withhold_secrets, std::sync::atomic::Ordering::Relaxed);
    let host = Arc::new(HostLink::new(sink, hello, runtime.handle().clone()));
    let logger = logger.get_or_init(|| logging::forwarder(&host));
    adopt_thread(logger);
    if host.hello.owns_statics {
        let _ = dispatcher::set_global_default(logger.clone());
    }
    let watchdog = watchdog_for(&host);
    runtime.block_on(async {
        let plugin = Plugin::new(&host.hello, version, watchdog.clone());
        let (declared, handlers) = match panics::catch(|| setup(plugin)?.finish()) {
            Ok(parts) => parts,
            Err(error) => {
                host.reply(0, Err(error));
                return;
            }
        };
        let hello = PluginHello {
            protocol: link::VERSION,
            capabilities: Vec::new(),
            manifest: declared.manifest.clone(),
        };
        host.send(|out| link::write(out, Kind::Hello, 0, &hello, b""));
        host.declared.get_or_init(|| declared);
        let dispatcher = Dispatcher::start(&host, handlers);
        if host.hello.capabilities.iter().any(|capability| capability == link::INLINE_CALLS) {
            shortcut.open(dispatcher.clone(), host.runtime.clone(), logger.clone());
        }
        dispatcher.receive(rest, false);
        shortcut.dequeued();
        while let Some(bytes) = inbound.recv().await {
            dispatcher.receive(&bytes, false);
            shortcut.dequeued();
        }
        shortcut.close();
        dispatcher.close();
    });
    watchdog.close();
    runtime.shutdown_background();
}

fn watchdog_for(host: &Arc<HostLink>) -> Arc<Watchdog> {
    let (limit, host) = (host.hello.blocked_after_ms.map(Duration::from_millis), Arc::downgrade(host));
    Watchdog::new(limit, move |handler| {
        if let Some(host) = host.upgrade() {
            host.send(|out| link::write(out, Kind::Blocked, 0, &Blocked { handler, remedy: None }, b""));
        }
    })
}

fn read_hello(bytes: &mut &[u8]) -> Result<HostHello> {
    let message = Message::take(bytes)?.filter(|message| message.kind == Kind::Hello);
    let hello: HostHello =
        message.ok_or_else(|| Error::failed("the host did not begin with a hello"))?.parse_head()?;
    if hello.protocol < link::VERSION {
        let (needed, offered) = (link::VERSION, hello.protocol);
        return Err(Error::failed(format_args!(
            "it needs plugin protocol {needed} and this host has {offered}; upgrade Hotplate"
        )));
    }
    Ok(hello)
}

fn build_runtime(
    logger: Arc<OnceLock<Dispatch>>,
    shortcut: &Arc<Shortcut>,
) -> std::io::Result<tokio::runtime::Runtime> {
    let (parking, waking) = (shortcut.clone(), shortcut.clone());
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(move || parking.set_asleep(true))
        .on_thread_unpark(move || waking.set_asleep(false))
        .on_thread_start(move || logger.get().map_or((), adopt_thread))
        .build()
}

/// Per thread, because a built-in plugin may share its statics with the host.
fn adopt_thread(logger: &Dispatch) {
    thread_local! {
        static LOGGER: RefCell<Option<DefaultGuard>> = const { RefCell::new(None) };
    }
    let guard = dispatcher::set_default(logger);
    LOGGER.set(Some(guard));
    panics::adopt_thread();
}
