//! What is fixed for the life of a host.

use hotplate_protocol::Caller;

use crate::base::Limits;

pub struct Identity {
    /// New at each start.
    pub id: String,
    pub version: &'static str,
    pub pid: u32,
    pub parent_pid: u32,
    /// It belongs to one command line.
    pub private: bool,
    /// It belongs to a test, which can move its clock. Its schedules run only then.
    pub is_test: bool,
    /// Who a call is made as before a connection or a directory is known.
    pub caller: Caller,
    pub data_dir: String,
    /// URLs, with the Unix socket's last.
    pub listeners: Vec<String>,
    pub limits: Limits,
}
