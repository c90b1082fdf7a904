//! The standard plugins that are linked into this executable.

use hotplate_core::Builtin;

pub const ALL: &[Builtin] = &[
    #[cfg(feature = "acp")]
    Builtin { name: "acp", open: hotplate_acp::hotplate_open },
    #[cfg(feature = "catalog")]
    Builtin { name: "catalog", open: hotplate_catalog::hotplate_open },
    #[cfg(feature = "process")]
    Builtin { name: "process", open: hotplate_process::hotplate_open },
    #[cfg(feature = "tasks")]
    Builtin { name: "tasks", open: hotplate_tasks::hotplate_open },
];
