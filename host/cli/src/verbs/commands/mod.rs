//! Calling plugins' commands: as they are with `call`, and for a person as `hotplate PLUGIN COMMAND`.

mod call;
mod calling;
mod files;
mod flags;
mod grammar;
mod of_plugin;
mod printing;
mod schemas;
mod values;

pub use call::call;
pub use grammar::{commands_of, for_call, for_plugin, spelling};
pub use of_plugin::run;
