//! What the router does on each input. `router` holds the tables, `inputs` hands each input to its rule, and every
//! other file is the rules of one subject.

mod audit;
mod authority;
mod calls;
mod children;
mod connections;
mod directories;
mod events;
mod exchanges;
mod following;
mod hooks;
pub mod host_commands;
mod inputs;
mod intake;
mod jobs;
mod loading;
pub mod manifests;
mod messages;
mod old_code;
pub mod router;
mod schedules;
mod schemas;
mod settings;
mod sleeping;
mod status;
mod stopping;
mod storage;
mod streams;
mod swap;
mod timers;
mod trials;
pub mod unmatched;
mod vacancies;
