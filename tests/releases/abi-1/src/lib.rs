//! A plugin with the first release's ABI layout. It relays its link to the socket in `RECORDED_LINK`, where a
//! test speaks for it.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModule, RootModuleResult};
use abi_stable::prefix_type::{PrefixRefTrait, PrefixTypeTrait};
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{ROk, RSlice};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings};

#[repr(C)]
#[derive(StableAbi)]
pub struct Port {
    state: *mut (),
    send: unsafe extern "C" fn(*mut (), RSlice<'_, u8>),
    close: unsafe extern "C" fn(*mut ()),
}

// SAFETY: the ABI lets a port be used from any thread.
unsafe impl Send for Port {}

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PluginModuleRef)))]
pub struct PluginModule {
    #[sabi(last_prefix_field)]
    pub open: extern "C" fn(sink: Port) -> Port,
}

impl RootModule for PluginModuleRef {
    declare_root_module_statics! {PluginModuleRef}
    const BASE_NAME: &'static str = "hotplate_plugin";
    const NAME: &'static str = "hotplate_plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

extern "C" fn construct() -> RootModuleResult {
    // SAFETY: abi_stable erases the type here, and checks the layout before it casts back.
    ROk(unsafe { PluginModule { open }.leak_into_prefix().to_prefix_ref().cast() })
}

#[unsafe(export_name = "hotplate_entry_recorded")]
// SAFETY: `construct` returns the module named here.
static ENTRY: LibHeader =
    unsafe { LibHeader::from_constructor::<PluginModuleRef>(construct, CheckTypeLayout::Yes) };

extern "C" fn open(sink: Port) -> Port {
    unsafe extern "C" fn send(state: *mut (), bytes: RSlice<'_, u8>) {
        // SAFETY: the state is the stream that was boxed below, until `close`.
        let _ = unsafe { &*state.cast::<UnixStream>() }.write_all(&bytes);
    }
    unsafe extern "C" fn close(state: *mut ()) {
        // SAFETY: as in `send`; a port is closed once.
        let _ = unsafe { Box::from_raw(state.cast::<UnixStream>()) }.shutdown(std::net::Shutdown::Both);
    }
    let stream = UnixStream::connect(std::env::var_os("RECORDED_LINK").unwrap()).unwrap();
    let reader = stream.try_clone().unwrap();
    std::thread::spawn(move || relay(reader, sink));
    Port { state: Box::into_raw(Box::new(stream)).cast(), send, close }
}

fn relay(mut reader: UnixStream, sink: Port) {
    let mut length = [0; 4];
    while reader.read_exact(&mut length).is_ok() {
        let mut message = length.to_vec();
        (&reader).take(u32::from_le_bytes(length).into()).read_to_end(&mut message).unwrap();
        // SAFETY: the host made this port, and it has not been closed.
        unsafe { (sink.send)(sink.state, message[..].into()) };
    }
    // SAFETY: as above; nothing uses it afterwards.
    unsafe { (sink.close)(sink.state) };
}
