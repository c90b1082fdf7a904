//! Whole-process tests. They are one executable, so that the workspace is built once for all of them.

#![cfg(target_os = "linux")]

mod support;

mod agents;
mod approvals;
mod authoring;
mod bundles;
mod catalog;
mod chaos;
mod children;
mod cli;
mod client;
mod configuration;
mod disk;
mod events;
mod exhaustion;
mod faults;
mod fleet;
mod frames;
mod fuzzed;
mod guide;
mod hooks;
mod http;
mod import;
mod installing;
mod jobs;
mod layers;
mod limits;
mod listeners;
mod loading;
mod recovery;
mod releases;
mod reloading;
mod remote;
mod routing;
mod runners;
mod settings;
mod socket;
mod starting;
mod store;
mod surroundings;
mod systemd;
mod task_faults;
mod task_memory;
mod tasks;
mod terminals;
mod tokens;
mod transports;
mod trials;
mod worktrees;
