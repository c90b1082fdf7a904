use hotplate_sandbox::{Fence, usual_credentials};

use crate::config::{Settings, cache_dir, runtime_dir};

pub fn fence_of(settings: &Settings) -> Fence {
    let (config, sandbox) = (&settings.config, settings.config.sandbox.clone());
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Fence {
        private: settings.private_paths(),
        plugin_dirs: settings.library_dirs(),
        guarded: config.lock_file.iter().cloned().collect(),
        credentials: usual_credentials(),
        unreadable: [config.secret_files(), sandbox.unreadable].concat(),
        readable: sandbox.readable,
        writable: sandbox.writable,
        network: sandbox.network,
        hosts: sandbox.hosts,
        proxy_variables: variables.filter(|(name, _)| name.to_lowercase().ends_with("_proxy")).collect(),
        temp_dir: std::env::temp_dir(),
        runtime_dir: runtime_dir(),
        cache_dir: cache_dir(),
    }
}
