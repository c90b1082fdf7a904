//! What crosses between the router and the shell that performs its effects.

mod build;
mod client;
mod directory;
mod effect;
mod event;
mod filter;
mod identity;
mod input;
mod keys;
mod mail;
pub(crate) mod peer;
mod permit;
mod restart;
mod settings;
mod usage;

pub(crate) use build::Place;
pub use build::{Build, Fingerprint, Handshake, MaySleep, Offer, Report};
pub use client::{Arrival, Fault, Manner, Output, Parcel, too_many_connections};
pub(crate) use directory::out_of_bounds;
pub use directory::{Resolution, enter};
pub use effect::{ChildAction, Effect, JobName, JournalQuery, LoadRequest, StoreWork, TokenRequest};
pub use event::Event;
pub(crate) use event::Reach;
pub use filter::Filter;
pub use identity::Identity;
pub use input::{ChildNews, Concern, Input, Neighbour, Stored};
pub use keys::{Done, KeyRange, Operation, Row, Table};
pub(crate) use keys::{Turn, in_first_form};
pub(crate) use mail::{Audience, Posting, Sender};
pub use permit::{Permit, TokenList, hash_token};
pub use restart::{PeerKind, RestartNews, RestartStep};
pub use settings::{AuditSettings, HookSettings, HostSettings};
pub use usage::{Occupancy, Tally};
