//! Whole-process tests. They are one executable, so that the workspace is built once for all of them.

#![cfg(target_os = "linux")]

mod support;

mod agents;
mod approvals;
mod catalog;
mod children;
mod cli;
mod client;
mod configuration;
mod events;
mod faults;
mod frames;
mod guide;
mod hooks;
mod import;
mod jobs;
mod limits;
mod loading;
mod recovery;
mod reloading;
mod routing;
mod runners;
mod settings;
mod socket;
mod store;
mod tasks;
