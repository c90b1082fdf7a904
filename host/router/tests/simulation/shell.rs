//! What stands in for the shell: a loader, a store, a file system, a token file and children. Each answers late, in any
//! order that the real one could, and sometimes fails.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use hotplate_protocol::access::Scope;
use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::{Batch, Exit};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::*;
use serde_json::Value;

use crate::checks::Owed;
use crate::plugins::{CONTESTED, Code, GRANT, PLUGINS, Start, Worker};
use crate::world::World;

/// The key of the shared jobs that another host runs.
const THEIRS: &str = "theirs";

#[derive(Default)]
pub struct Child {
    has_started: bool,
    is_unwanted: bool,
    /// It has been told that its output is not wanted, and waits to be resumed.
    is_paused: bool,
    inputs: Vec<ExchangeId>,
}

#[derive(Default)]
pub struct Shell {
    /// Effects that may be performed in any order.
    pub pending: Vec<Effect>,
    pub store: VecDeque<(StoreId, StoreWork)>,
    /// The shared keys that the store shows as this host's.
    pub claimed: BTreeSet<JobName>,
    pub children: BTreeMap<PluginRequest, Child>,
    /// Lookups on a file system that does not answer until the calm.
    pub hung: Vec<Effect>,
    /// As the file has them, and as the router was last told.
    pub tokens: Vec<Arc<Permit>>,
    pub told_tokens: Vec<Arc<Permit>>,
    /// What each plugin's directory holds, best first, and the builds on trial.
    builds: BTreeMap<&'static str, Vec<Build>>,
    trials: BTreeMap<&'static str, (CallId, Build)>,
    /// Offers that have had no report, each with the `ReloadPlugin` that waits for it.
    offers: BTreeMap<OfferId, Option<(CallId, Charge)>>,
    /// The plugin and the sources of each of those.
    pub offered: BTreeMap<OfferId, (&'static str, Vec<String>)>,
    /// Those of them that were forced.
    forced: BTreeMap<OfferId, &'static str>,
    reports: Vec<(CallId, Charge, Report)>,
    launched: BTreeSet<GenerationId>,
    last_number: u64,
    pub is_closing: bool,
}

impl Shell {
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
            && self.store.is_empty()
            && self.children.is_empty()
            && self.hung.is_empty()
            && self.offers.is_empty()
            && self.reports.is_empty()
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

fn known_plugin(name: &str) -> &'static str {
    PLUGINS.into_iter().find(|plugin| name.ends_with(plugin)).unwrap()
}

impl World {
    pub fn shell_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Store(id, work) => self.shell.store.push_back((id, work)),
            Effect::Child(id, ChildAction::Spawn(_)) => {
                self.check_spawn(id);
                self.shell.children.insert(id, Child::default());
            }
            Effect::Child(id, action) => {
                let child =
                    self.shell.children.get_mut(&id).expect("an action on a child that is not running");
                match action {
                    ChildAction::Write(input, _) => child.inputs.push(input),
                    ChildAction::ResumeOutput => child.is_paused = false,
                    _ => child.is_unwanted = true,
                }
            }
            Effect::Reported(id, report) => {
                self.shell.offered.remove(&id);
                self.shell.forced.remove(&id);
                let waiter = self.shell.offers.remove(&id).expect("an offer has a second report");
                self.shell.reports.extend(waiter.map(|(call, charge)| (call, charge, *report)));
            }
            Effect::Resolve(..) if self.goes_wrong("hung directory") => self.shell.hung.push(effect),
            Effect::Stop | Effect::Audit(..) | Effect::WriteToPeer(_) | Effect::CutPeer(_) => {}
            effect => self.shell.pending.push(effect),
        }
    }

    pub fn shell_step(&mut self) {
        if self.is_calm {
            self.shell.pending.append(&mut self.shell.hung);
        }
        match self.rng.u32(0..10) {
            0..3 => (0..self.rng.u32(1..4)).for_each(|_| self.store_step()),
            3 => self.child_step(),
            4 if !self.shell.reports.is_empty() => {
                let (call, _charge, report) = self.shell.reports.remove(0);
                self.give(Input::Finished(call, report.refusal.as_ref().map_or(Ok(b"null"), Err)));
            }
            _ => {
                if let Some(index) = self.pick(0..self.shell.pending.len()) {
                    let effect = self.shell.pending.swap_remove(index);
                    self.perform(effect);
                }
            }
        }
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Launch { generation, build } => self.launch(generation, &build),
            Effect::Describe { generation, build } => {
                self.count("described");
                let manifest = Box::new(build.recipe.downcast_ref::<Code>().unwrap().manifest());
                let manifest = (!self.goes_wrong("no schemas")).then_some(manifest);
                self.give(Input::Described(generation, manifest))
            }
            Effect::Resolve(call, path) => self.give(Input::Resolved(call, resolve(path))),
            Effect::ReadTokens => self.tell_tokens(),
            Effect::Load(call, LoadRequest::Reload { name }, charge) => {
                self.offer(known_plugin(&name), true, Some((call, charge)))
            }
            Effect::Load(call, LoadRequest::Try { path, .. }, _) => {
                let plugin = known_plugin(path.to_str().unwrap());
                self.give(Input::TrialStaged(call, plugin));
                if self.router.trial_of(plugin) == Some(call) {
                    let code = self.any_code(plugin);
                    let build = Build { is_on_trial: true, ..self.build(code, "trial") };
                    self.shell.trials.insert(plugin, (call, build));
                    self.offer(plugin, true, None);
                }
            }
            Effect::Load(call, ..) | Effect::EditTokens(call, ..) => {
                self.give(Input::Finished(call, Ok(b"null")))
            }
            Effect::LinkToHost(peer, _) => self.give(Input::PeerEnded(peer)),
            Effect::Rescan => PLUGINS.into_iter().for_each(|plugin| self.offer(plugin, false, None)),
            _ => panic!("an effect that should have been performed at once"),
        }
    }

    fn any_sleep(&mut self) -> MaySleep {
        [MaySleep::Never, MaySleep::UntilUsed, MaySleep::Always][self.rng.usize(..3)]
    }

    fn any_code(&mut self, plugin: &'static str) -> Code {
        let starts = [Start::FailsToLaunch, Start::Fails, Start::Aborts, Start::Hangs];
        let start = self.pick(starts).filter(|_| self.sometimes(150)).unwrap_or(Start::Succeeds);
        let may_sleep = if start == Start::Succeeds { self.any_sleep() } else { MaySleep::Never };
        Code { plugin, start, contested: CONTESTED.map(|_| self.sometimes(30)), may_sleep }
    }

    fn build(&mut self, code: Code, source: &str) -> Build {
        let fingerprint = hash_token(&self.shell.next_number().to_string());
        Build {
            fingerprint,
            source: source.into(),
            refusal_prefix: String::new(),
            is_on_trial: false,
            displaces: None,
            settings: Arc::default(),
            recipe: Arc::new(code),
        }
    }

    pub fn offer_sound_build(&mut self, plugin: &'static str, is_forced: bool) {
        let code = Code::sound(plugin, self.any_sleep());
        let build = self.build(code, "library");
        self.shell.builds.insert(plugin, vec![build]);
        self.offer(plugin, is_forced, None);
    }

    pub fn remove_plugin(&mut self, plugin: &'static str) {
        self.shell.builds.remove(plugin);
        self.offer(plugin, false, None);
    }

    /// Gives every plugin a new build, with the contested commands dealt out afresh. Returns those builds.
    pub fn check_out(&mut self) -> [Code; 3] {
        let owners = CONTESTED.map(|_| self.pick(PLUGINS).unwrap());
        let mut codes = PLUGINS
            .map(|plugin| Code { contested: owners.map(|owner| owner == plugin), ..self.any_code(plugin) });
        self.rng.shuffle(&mut codes);
        for code in codes {
            let build = self.build(code, "library");
            self.shell.builds.insert(code.plugin, vec![build]);
            self.offer(code.plugin, false, None);
        }
        codes
    }

    pub fn edit_a_plugin(&mut self) {
        if self.rng.u32(0..8) == 0 {
            self.edit_hooks();
        }
        if self.sometimes(200) {
            self.check_out();
            return;
        }
        let plugin = self.pick(PLUGINS).unwrap();
        if self.sometimes(30) {
            return self.remove_plugin(plugin);
        }
        let (code, has_built_in) = (self.any_code(plugin), self.sometimes(100));
        let built_in = Code::sound(plugin, MaySleep::Always);
        let builds =
            [Some(self.build(code, "library")), has_built_in.then(|| self.build(built_in, "built-in"))];
        self.shell.builds.insert(plugin, builds.into_iter().flatten().collect());
        let is_forced = self.rng.bool();
        self.offer(plugin, is_forced, None);
    }

    fn offer(&mut self, plugin: &'static str, is_forced: bool, waiter: Option<(CallId, Charge)>) {
        let trial =
            self.shell.trials.get(plugin).filter(|(call, _)| self.router.trial_of(plugin) == Some(*call));
        let builds = trial
            .map(|(_, build)| build)
            .into_iter()
            .chain(self.shell.builds.get(plugin).into_iter().flatten());
        let (builds, id) = (builds.cloned().collect::<Vec<_>>(), self.shell.next_number().into());
        self.shell.offers.insert(id, waiter);
        self.shell.forced.extend(is_forced.then_some((id, plugin)));
        self.shell.offered.insert(id, (plugin, builds.iter().map(|build| build.source.clone()).collect()));
        self.note(format_args!("{plugin} is offered {} builds, forced: {is_forced}", builds.len()), &[]);
        self.give(Input::Offer(Box::new(Offer { id, plugin: plugin.into(), builds, is_forced })));
    }

    fn launch(&mut self, id: GenerationId, build: &Build) {
        let code = *build.recipe.downcast_ref::<Code>().unwrap();
        if !self.shell.launched.insert(id) {
            return self.wake(id, code);
        }
        let is_asleep = code.may_sleep != MaySleep::Never && self.sometimes(500);
        let (is_loaded, current) =
            (self.router.is_loaded(code.plugin), self.router.current_generation(code.plugin));
        let is_in_use = current.is_some_and(|current| self.workers[&current].owed.is_activated);
        // Calls may be waiting for one that has crashed.
        let is_needed = is_in_use
            || (is_loaded && current.is_none())
            || self.shell.forced.values().any(|plugin| *plugin == code.plugin);
        let may_be_dormant = self.identity.private && !is_in_use;
        let is_ready = is_asleep || !is_loaded || may_be_dormant;
        let owed = Owed::new(is_ready, !self.identity.private || is_needed);
        self.workers.entry(id).or_insert(Worker::new(code, build.source.clone(), owed)).is_asleep = is_asleep;
        let before = self.before_load(id);
        self.note(format_args!("{id:?} is launched for {}", code.plugin), &[]);
        let outcome = if code.start == Start::FailsToLaunch {
            self.count("fault: failed launch");
            Err(Error::new(ErrorCode::Failed, "no"))
        } else {
            Ok(handshake(code, is_asleep))
        };
        self.give(Input::Launched(id, Isolation::Worker, outcome));
        self.check_failed_load_changed_nothing(id, before);
    }

    fn wake(&mut self, id: GenerationId, code: Code) {
        self.note(format_args!("{id:?} is woken"), &[]);
        if self.workers.contains_key(&id) && self.goes_wrong("failed waking") {
            return self.give(Input::Launched(
                id,
                Isolation::Worker,
                Err(Error::new(ErrorCode::Failed, "no")),
            ));
        }
        // If it has been closed meanwhile, its new link must be closed too.
        let worker =
            self.workers.entry(id).or_insert_with(|| Worker::asleep(code, String::new(), Owed::default()));
        assert!(std::mem::take(&mut worker.is_asleep), "{id:?} has two workers");
        self.count(if code.may_sleep == MaySleep::UntilUsed { "script woken" } else { "woken" });
        self.give(Input::Launched(id, Isolation::Worker, Ok(handshake(code, false))));
    }

    /// Writes go in order. A read may pass them.
    fn store_step(&mut self) {
        let passes = |index: &usize| !self.shell.store[*index].1.writes();
        let index = self.rng.choice(0..self.shell.store.len()).filter(passes).unwrap_or(0);
        let Some((id, work)) = self.shell.store.remove(index) else { return };
        let fault = if matches!(work, StoreWork::Release(_)) { "failed release" } else { "failed write" };
        if work.writes() && self.goes_wrong(fault) {
            return self.give(Input::Stored(id, Err(Error::new(ErrorCode::Unavailable, "the disk is full"))));
        }
        let theirs =
            || Stored::Owner(Some(Neighbour { host_id: "another".into(), address: "elsewhere".into() }));
        let mut committed = None;
        let stored = match work {
            StoreWork::Keys { operation: Operation::Commit(batch), .. } => {
                committed = serde_json::from_slice::<Value>(&batch).unwrap()["n"].as_u64();
                self.ledger.committed.extend(committed);
                Stored::Keys(Done {
                    reply: b"null".into(),
                    events: serde_json::from_slice::<Batch>(&batch).unwrap().events,
                })
            }
            StoreWork::Keys { .. } => Stored::Keys(Done::default()),
            StoreWork::FindOwner(name) | StoreWork::Claim(name) if name.key == THEIRS => theirs(),
            StoreWork::FindOwner(_) => Stored::Owner(None),
            StoreWork::Claim(name) => {
                self.shell.claimed.insert(name);
                Stored::Owner(None)
            }
            StoreWork::Release(name) => {
                self.check_release(&name);
                self.shell.claimed.remove(&name);
                Stored::Released
            }
        };
        let witness = self.witness;
        self.give(Input::Stored(id, Ok(stored)));
        if let Some(serial) = committed.filter(|_| witness.is_some() && self.witness == witness) {
            assert!(
                self.ledger.announced.contains(&serial),
                "invariant 6: the events of the stored batch {serial} were dropped"
            );
        }
    }

    fn child_step(&mut self) {
        let Some(id) = self.pick(self.shell.children.keys().copied().collect::<Vec<_>>()) else { return };
        let (goes_on, (_, output)) = (self.sometimes(850), self.new_data());
        let (child, output) = (self.shell.children.get_mut(&id).unwrap(), output.to_string());
        let news = if !goes_on || child.is_unwanted {
            self.shell.children.remove(&id);
            self.ledger.running_children.retain(|_, running| *running != id);
            ChildNews::Ended(Ok(Exit::Code(0)))
        } else if !std::mem::replace(&mut child.has_started, true) {
            self.count("child started");
            ChildNews::Started
        } else if let Some(input) = child.inputs.pop() {
            ChildNews::InputDone(input, true)
        } else if child.is_paused || !self.router.wants_output_of(id) {
            assert!(
                !self.router.wants_output_of(id),
                "a child's output is wanted again, and it was not resumed"
            );
            child.is_paused = true;
            return;
        } else {
            ChildNews::Stdout(output.as_bytes())
        };
        self.give(Input::Child(id, news));
    }

    /// As another host does it: the router learns of it when it next asks, or at the shell's next look.
    pub fn revoke_a_token(&mut self) {
        self.count("fault: revoked token");
        self.shell.tokens.swap_remove(self.rng.usize(0..self.shell.tokens.len()));
        self.replenish_tokens();
        self.shell.pending.push(Effect::ReadTokens);
    }

    fn replenish_tokens(&mut self) {
        while self.shell.tokens.len() < 3 {
            let scope = Scope {
                grants: Vec::from_iter(self.rng.bool().then(|| GRANT.into())),
                commands: self.rng.bool().then(|| vec!["a.*".into(), "*.Checked".into()]),
                directories: self.rng.bool().then(|| vec!["/work/a".into()]),
                events: None,
            };
            let id = self.shell.next_number().to_string();
            self.ledger.may_only_call_some.extend(scope.commands.as_ref().map(|_| id.clone()));
            self.shell.tokens.push(Permit::new(Some(id.clone()), Some(id), None, scope));
        }
    }

    pub fn tell_tokens(&mut self) {
        self.replenish_tokens();
        self.shell.told_tokens = self.shell.tokens.clone();
        self.give(Input::Tokens(Some(TokenList { valid: self.shell.tokens.clone(), is_incomplete: false })));
    }
}

fn handshake(code: Code, is_asleep: bool) -> Box<Handshake> {
    let is_remembered = is_asleep && code.may_sleep == MaySleep::UntilUsed;
    Box::new(Handshake {
        manifest: code.manifest(),
        pid: (!is_asleep).then_some(3),
        may_sleep: code.may_sleep,
        is_asleep,
        is_remembered,
        lacks_schemas: is_asleep && !is_remembered,
        keeps_to_sandbox: true,
    })
}

fn resolve(path: PathBuf) -> Resolution {
    match path.to_str() {
        Some(path) if path.starts_with("/work") => Resolution::Directory(path.into()),
        _ => Resolution::Unusable { problem: "it is missing".into(), nearest: Some("/".into()) },
    }
}
