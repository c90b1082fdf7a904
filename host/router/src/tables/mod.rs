//! The router's state. Each table has private fields, keeps its own rules, and knows no other table. `feed` and
//! `link_outbox` are parts that several tables have in common, and `job_run` is a part of `jobs`.

pub mod audited;
pub mod calls;
pub mod children;
pub mod clients;
pub mod feed;
pub mod generations;
pub mod hooks;
pub mod job_run;
pub mod jobs;
pub mod link_outbox;
pub mod memory;
pub mod peers;
pub mod plugins;
pub mod ring;
pub mod routes;
pub mod sleep;
pub mod store_requests;
pub mod succession;
pub mod supervisor;
pub mod tallies;
pub mod timetable;
pub mod tokens;
pub mod trials;
