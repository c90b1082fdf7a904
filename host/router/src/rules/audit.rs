//! What goes into the audit trail: who has called what, and how plugins and settings have changed. A call's data does not.

use hotplate_protocol::journal::{AuditEntry, OK, STARTED};
use hotplate_protocol::{Caller, Error};
use serde_json::{Map, Value};

use super::host_commands::{audit_of, is_host_command};
use super::router::{HostPhase, Router};
use crate::base::CallId;
use crate::boundary::Effect;
use crate::tables::calls::{Audited, Call, Origin};

const LONGEST_NAME: usize = 128;

/// Those of `fields` that are short scalars in `json`. A dot leads into an object or a list.
fn names_in(json: &[u8], fields: &[String]) -> Map<String, Value> {
    let whole: Option<Value> = fields.first().and_then(|_| serde_json::from_slice(json).ok());
    let name = |field: &String| {
        let value = whole.as_ref()?.pointer(&format!("/{}", field.replace('.', "/")))?;
        let is_name = value.is_boolean() || value.is_number() || value.as_str()?.len() <= LONGEST_NAME;
        is_name.then(|| (field.rsplit('.').next().unwrap_or(field).to_owned(), value.clone()))
    };
    fields.iter().filter_map(name).collect()
}

/// What a client gives for a name may be anything, such as a token's secret, until the call has succeeded.
fn unconfirmed(entry: AuditEntry, outcome: String) -> AuditEntry {
    AuditEntry { outcome, names: if entry.via.is_some() { entry.names } else { Map::new() }, ..entry }
}

impl Router {
    /// Marks a call that is to be recorded. It is looked at again after any wait, since a hook or a reload may change it.
    pub(super) fn consider_for_audit(&mut self, id: CallId, caller: &Caller, data: &[u8]) {
        let Some(call) = self.calls.get(id).filter(|call| !matches!(call.origin, Origin::Hook(_))) else {
            return;
        };
        let of_host;
        let own = match self.routes.get(&call.command) {
            Some(route) => route.audit.as_ref(),
            None if is_host_command(&call.command) => {
                of_host = audit_of(&call.command);
                of_host.as_ref()
            }
            None => return,
        };
        let Some(fields) = self.audited.fields_of(&call.command, own) else { return };
        let entry = AuditEntry {
            command: call.command.to_string(),
            by: caller.principal(),
            task: caller.agent_of().map(Into::into),
            via: self.maker_of(&call.origin).map(|plugin| plugin.to_string()),
            directory: Some(caller.directory_str().to_owned()),
            names: names_in(data, fields),
            id: Some(format!("{:.8}-{}", self.identity.id, u64::from(id))),
            ..AuditEntry::default()
        };
        self.calls.set_audited(id, Audited { entry, fields: fields.to_vec() });
    }

    fn audit(&mut self, entry: AuditEntry) {
        self.effects.push(Effect::Audit(Box::new(entry), self.settings.audit.max_size.as_u64()));
    }

    /// So that a call is known of even if the host does not live to see its end.
    pub(super) fn audit_start(&mut self, id: CallId) {
        if let Some(Audited { entry, .. }) = self.calls.get(id).and_then(|call| call.audited.as_deref()) {
            self.audit(unconfirmed(entry.clone(), STARTED.to_owned()));
        }
    }

    pub(super) fn audit_end(&mut self, call: &mut Call, outcome: Result<&[u8], &Error>) {
        let Some(Audited { mut entry, fields }) = call.audited.take().map(|audited| *audited) else { return };
        let entry = match outcome {
            Ok(result) => {
                entry.names.extend(names_in(result, &fields));
                AuditEntry { outcome: OK.to_owned(), ..entry }
            }
            Err(error) => unconfirmed(entry, error.code.to_string()),
        };
        self.audit(entry);
    }

    /// For what the host does because its files have changed.
    pub(super) fn audit_change(&mut self, change: &str, names: &[(&str, &str)]) {
        if self.phase == HostPhase::Serving {
            self.audit(AuditEntry {
                command: change.to_owned(),
                outcome: OK.to_owned(),
                by: "host".to_owned(),
                names: names.iter().map(|&(key, name)| (key.to_owned(), name.into())).collect(),
                ..AuditEntry::default()
            });
        }
    }
}
