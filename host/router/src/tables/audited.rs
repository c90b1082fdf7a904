//! Which commands are in the audit trail.

use hotplate_protocol::host::Audit;

use crate::base::Glob;
use crate::boundary::AuditSettings;

#[derive(Default)]
pub struct AuditedCommands {
    further: Vec<Glob>,
    excepted: Vec<Glob>,
}

impl AuditedCommands {
    pub fn of(settings: &AuditSettings) -> Self {
        let compile = |globs: &[String]| globs.iter().map(|glob| Glob::new(glob)).collect();
        Self { further: compile(&settings.commands), excepted: compile(&settings.except) }
    }

    /// The fields to record with a call, if it is recorded at all. `own` is what follows from the command's declaration.
    pub fn fields_of<'a>(&self, command: &str, own: Option<&'a Audit>) -> Option<&'a [String]> {
        let is_among = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(command));
        let fields = match own {
            Some(Audit::Naming(fields)) => &fields[..],
            None if is_among(&self.further) => &[],
            _ => return None,
        };
        (!is_among(&self.excepted)).then_some(fields)
    }
}
