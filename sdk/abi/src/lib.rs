//! The binary boundary between a Hotplate host and a plugin.
//!
//! Only bytes cross it. The types here are frozen, because `abi_stable` refuses a library whose layout
//! differs from the host's; the messages inside the bytes evolve instead (`hotplate_protocol::link`).

#![allow(unsafe_code)]
#![warn(missing_docs)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use abi_stable::library::{CheckTypeLayout, RootModule};
use abi_stable::prefix_type::{PrefixRefTrait, PrefixTypeTrait};
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{ROk, RSlice};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings};

pub use abi_stable::library::{LibHeader, RootModuleResult};
pub use module::PluginModuleRef;

/// A plugin library exports exactly one symbol that starts with this, followed by its crate name.
pub const ENTRY_PREFIX: &str = "hotplate_entry_";

/// One direction of a link. Dropping it closes that direction.
///
/// A receiver may be called from any thread, must not wait for its sender, and only borrows the bytes. A plugin's may send to
/// the host before it returns; the host's never sends back.
#[repr(C)]
#[derive(StableAbi)]
pub struct Port {
    state: *mut (),
    send: unsafe extern "C" fn(*mut (), RSlice<'_, u8>),
    close: unsafe extern "C" fn(*mut ()),
}

// SAFETY: `state` is a boxed closure that `Port::new` requires to be `Send`.
unsafe impl Send for Port {}
// SAFETY: the closure is `Sync` and is only called through a shared reference.
unsafe impl Sync for Port {}

impl Port {
    /// Makes a port that hands what is sent to `receiver`, and drops `receiver` when closed.
    pub fn new<F: Fn(&[u8]) + Send + Sync + 'static>(receiver: F) -> Self {
        unsafe extern "C" fn send<F: Fn(&[u8])>(state: *mut (), bytes: RSlice<'_, u8>) {
            // SAFETY: `state` came from `Box<F>` and lives until `close`.
            let receiver = unsafe { &*state.cast::<F>() };
            let _ = catch_unwind(AssertUnwindSafe(|| receiver(bytes.as_slice())));
        }
        unsafe extern "C" fn close<F>(state: *mut ()) {
            // SAFETY: `state` came from `Box<F>`, and only `Drop` calls this, once.
            let receiver = unsafe { Box::from_raw(state.cast::<F>()) };
            let _ = catch_unwind(AssertUnwindSafe(|| drop(receiver)));
        }
        Self { state: Box::into_raw(Box::new(receiver)).cast(), send: send::<F>, close: close::<F> }
    }

    /// Sends one or more whole messages.
    pub fn send(&self, bytes: &[u8]) {
        // SAFETY: `new` paired this function with this state, and plugins are never unloaded.
        unsafe { (self.send)(self.state, bytes.into()) }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: as in `send`; nothing uses the state afterwards.
        unsafe { (self.close)(self.state) }
    }
}

/// Starts a plugin: takes the port towards the host and returns the port towards the plugin.
pub type Open = extern "C" fn(sink: Port) -> Port;

/// A plugin that is linked into a program, and not loaded from a library. This never crosses the boundary.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Linked {
    /// The plugin's name.
    pub name: &'static str,
    /// Its entry point.
    pub open: Open,
}

impl Linked {
    /// The plugin of the crate `crate_name`.
    pub const fn new(crate_name: &'static str, open: Open) -> Self {
        Self { name: plugin_name(crate_name), open }
    }
}

/// A plugin's name is its crate's, less any leading `hotplate_`.
pub const fn plugin_name(crate_name: &str) -> &str {
    match crate_name.as_bytes() {
        [b'h', b'o', b't', b'p', b'l', b'a', b't', b'e', b'_', _, ..] => {
            crate_name.split_at("hotplate_".len()).1
        }
        _ => crate_name,
    }
}

#[allow(missing_docs)]
mod module {
    use super::{Port, StableAbi};

    #[repr(C)]
    #[derive(StableAbi)]
    #[sabi(kind(Prefix(prefix_ref = PluginModuleRef)))]
    pub struct PluginModule {
        #[sabi(last_prefix_field)]
        pub open: extern "C" fn(sink: Port) -> Port,
    }
}

impl RootModule for PluginModuleRef {
    declare_root_module_statics! {PluginModuleRef}
    const BASE_NAME: &'static str = "hotplate_plugin";
    const NAME: &'static str = "hotplate_plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

/// Supplies a plugin's [`Open`] function as a type, so that [`header`] can be built at compile time.
pub trait Entry {
    /// The plugin's entry point.
    const OPEN: Open;
}

/// The value of a plugin's entry symbol.
pub const fn header<E: Entry>() -> LibHeader {
    extern "C" fn construct<E: Entry>() -> RootModuleResult {
        let module = module::PluginModule { open: E::OPEN }.leak_into_prefix();
        // SAFETY: `abi_stable` erases the type here and casts it back after checking the layout.
        ROk(unsafe { module.to_prefix_ref().cast() })
    }
    // SAFETY: `construct` returns a `PluginModuleRef`, the type named here.
    unsafe { LibHeader::from_constructor::<PluginModuleRef>(construct::<E>, CheckTypeLayout::Yes) }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::Port;

    #[test]
    fn a_port_delivers_survives_a_panic_and_closes_on_drop() {
        let (sender, received) = mpsc::channel();
        let port = Port::new(move |bytes| {
            assert!(!bytes.is_empty());
            sender.send(bytes.to_vec()).unwrap();
        });
        port.send(b"");
        port.send(b"hi");
        drop(port);
        assert_eq!(received.iter().collect::<Vec<_>>(), [b"hi"]);
    }
}
