//! Turning a panic into the failure of one call.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use futures_util::FutureExt;

use crate::error::{Error, Result};

thread_local! {
    static IS_PLUGIN_THREAD: Cell<bool> = const { Cell::new(false) };
    /// Only the hook learns where a panic happened; its payload does not say.
    static LAST_LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Sends this thread's panics to the log instead of standard error. Other threads are left as they were.
pub(crate) fn adopt_thread() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_PLUGIN_THREAD.get() {
                return previous(info);
            }
            let location = info.location().map_or_else(String::new, |location| format!(" at {location}"));
            tracing::error!("panicked{location}: {}", text_of(info.payload()));
            LAST_LOCATION.set(Some(location));
        }));
    });
    IS_PLUGIN_THREAD.set(true);
}

/// For a thread that is not the plugin's own.
pub(crate) fn as_plugin_thread<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_PLUGIN_THREAD.replace(true);
    let outcome = work();
    IS_PLUGIN_THREAD.set(before);
    outcome
}

fn text_of(payload: &(dyn Any + Send)) -> &str {
    let text = payload
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(no message)")
}

fn failure<T>(payload: Box<dyn Any + Send>) -> Result<T> {
    let location = LAST_LOCATION.take().unwrap_or_default();
    Err(Error::failed(format_args!("the plugin panicked{location}: {}", text_of(&*payload))))
}

pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(failure)
}

pub(crate) async fn catch_async<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(failure)
}
