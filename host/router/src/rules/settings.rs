//! Taking on edited settings, and telling a client whether the host works with those that it expects.

use hotplate_protocol::access::grant;
use hotplate_protocol::host::{SettingDigests, SettingsComparison};
use hotplate_protocol::{Caller, Error};

use super::router::Router;
use crate::boundary::HostSettings;
use crate::tables::audited::AuditedCommands;

const SETTINGS_CHANGED: &str = "settingsChanged";

impl Router {
    pub(super) fn apply_settings(&mut self, settings: HostSettings) {
        let before = std::mem::replace(&mut self.settings, settings);
        if before.hooks != self.settings.hooks {
            self.hooks.replace(&self.settings.hooks);
            self.warn_of_unmatched_hooks();
            self.audit_change(SETTINGS_CHANGED, &[("key", "hooks")]);
        }
        if before.audit != self.settings.audit {
            self.audited = AuditedCommands::of(&self.settings.audit);
            self.audit_change(SETTINGS_CHANGED, &[("key", "audit")]);
        }
    }

    pub fn secret_files(&self) -> &[std::path::PathBuf] {
        &self.settings.secret_files
    }

    pub(super) fn compare_settings(
        &self,
        expected: &SettingDigests,
        caller: &Caller,
    ) -> Result<SettingsComparison, Error> {
        let differing = expected.iter().filter(|(key, digest)| self.digest_in_use(key) != Some(digest));
        let differing: Vec<_> = differing.map(|(key, _)| key.clone()).collect();
        let files = &self.settings.files;
        // Asking about one setting at a time would let anyone test guesses at a secret.
        let knows_a_whole_file =
            differing.is_empty() && files.values().any(|keys| keys.iter().eq(expected.keys()));
        match caller.require(grant::ADMIN, "comparing anything but a whole file that the host has") {
            Ok(()) => Ok(SettingsComparison { differing, files: files.keys().cloned().collect() }),
            Err(_) if knows_a_whole_file => Ok(SettingsComparison::default()),
            Err(refusal) => Err(refusal),
        }
    }

    /// A plugin that has refused an edit of its table goes on with the table before.
    fn digest_in_use(&self, key: &str) -> Option<&String> {
        let plugin = key.strip_prefix("plugins.").and_then(|rest| rest.split_once('.'));
        match plugin.and_then(|(name, _)| self.supervisors.get(name)?.chosen()) {
            Some(serving) => serving.settings.get(key),
            None => self.settings.digests.get(key),
        }
    }
}
