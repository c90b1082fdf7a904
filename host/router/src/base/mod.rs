//! What everything else is made of.

mod budget;
mod cron;
mod glob;
mod ids;
mod json;
mod limits;
mod log;
mod time;

pub use budget::{Budget, Charge, ENTRY_COST};
pub use cron::Cron;
pub use glob::Glob;
pub use ids::{
    CallId, ClientId, ExchangeId, GenerationId, Ids, JobId, OfferId, PeerId, PluginRequest, StoreId,
};
pub use json::{check_payload, to_json};
pub use limits::Limits;
pub use log::{IPC_TARGET, PLUGIN_TARGET, write_plugin_log};
pub use time::{Occasion, TICK, Time, millis};
