//! How a run ends: all that was owed must arrive, and every table must be left empty.

use hotplate_router::{Input, Manner, Occupancy};

use crate::plugins::{CONTESTED, Code, PLUGINS, Start};
use crate::world::World;

/// Minutes of simulated time, which is longer than any back-off.
const MOST_STEPS: usize = 200_000;

impl World {
    /// Steps until `problem` finds none, and fails with it if it stays.
    fn until_no(&mut self, problem: impl Fn(&Self) -> Option<String>) {
        for _ in 0..MOST_STEPS {
            if problem(self).is_none() {
                return;
            }
            self.step();
        }
        panic!("{}", problem(self).unwrap());
    }

    pub fn end(&mut self) {
        let ending = self.rng.u32(0..5);
        // One host in five is stopped in the thick of it, and one has its plugins removed then.
        (self.is_calm, self.jobs_never_end) = (ending > 0, ending == 4);
        if (1..4).contains(&ending) {
            self.settle();
        }
        if ending > 1 {
            PLUGINS.into_iter().for_each(|plugin| self.remove_plugin(plugin));
            while let Some(&id) = self.clients.keys().next() {
                self.disconnect(id);
            }
        } else {
            self.give(Input::Stop);
            (0..self.rng.u32(0..300)).for_each(|_| self.step());
            self.is_calm = true;
            self.give(Input::ClosePlugins);
            self.give(Input::CloseClients);
        }
        self.shell.is_closing = true;
        if let Some(client) = self.witness.take() {
            self.give(Input::Disconnected { client, abandons_calls: true });
        }
        self.until_no(|world| {
            let (held, is_gone) =
                (world.router.occupancy(), world.workers.is_empty() && world.clients.is_empty());
            (held != Occupancy::default() || !is_gone || !world.shell.is_idle())
                .then(|| format!("something is left: {held:?}"))
        });
    }

    fn settle(&mut self) {
        // A trial lasts as long as its connection sends.
        let trying = self
            .clients
            .iter()
            .filter(|(_, client)| client.unanswered.values().any(|command| command == "TryPlugin"));
        trying.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.half_close(id));
        self.until_no(Self::unanswered_call);
        self.until_no(Self::plugin_that_should_serve);
        // This replaces the workers that have hung with nothing to do, and tells every plugin of its losses.
        for plugin in PLUGINS {
            let earlier = self.router.current_generation(plugin);
            while self.router.current_generation(plugin).is_none_or(|current| Some(current) == earlier)
                || !self.is_sound(plugin)
            {
                self.until_no(|world| {
                    (!world.shell.is_idle()).then(|| "an offer has had no report".to_owned())
                });
                self.offer_sound_build(plugin, true);
                self.until_no(|world| {
                    (!world.shell.is_idle()).then(|| "an offer has had no report".to_owned())
                });
                self.until_no(Self::generation_that_should_have_gone);
            }
        }
        self.until_no(|world| world.unanswered_call().or_else(|| world.silent_loss()));
        let runs = self.ledger.scheduled_runs;
        self.until_no(|world| {
            (world.ledger.scheduled_runs == runs && !world.identity.private)
                .then(|| "the schedule has stopped".to_owned())
        });
        self.move_commands_about();
    }

    /// However sound builds deal out the commands, all of them load, and no call meanwhile misses its command.
    fn move_commands_about(&mut self) {
        for _ in 0..4 {
            let earlier = PLUGINS.map(|plugin| self.router.current_generation(plugin));
            let has_all = |world: &Self, codes: &[Code]| {
                codes.iter().all(|code| {
                    let current = world.router.current_generation(code.plugin);
                    !earlier.contains(&current) && current.is_some()
                })
            };
            let codes = self.check_out();
            for step in 0.. {
                assert!(step < MOST_STEPS, "invariant 5: sound builds refuse each other for ever");
                if has_all(self, &codes) {
                    break;
                }
                if self.ledger.is_in_sound_checkout && self.rng.u32(0..20) == 0 {
                    let command = self.pick(CONTESTED).unwrap();
                    self.request(command);
                }
                self.step();
            }
            self.until_no(|world| {
                world.unanswered_call().or_else(|| world.generation_that_should_have_gone())
            });
            // The first checkout gives each command an owner.
            self.ledger.is_in_sound_checkout = true;
        }
        self.ledger.is_in_sound_checkout = false;
    }

    fn is_sound(&self, plugin: &str) -> bool {
        let worker = self.router.current_generation(plugin).map(|id| &self.workers[&id]);
        worker
            .is_some_and(|worker| worker.code.start == Start::Succeeds && !worker.is_hung && !worker.is_stuck)
    }

    fn unanswered_call(&self) -> Option<String> {
        let of_clients = self.clients.iter().filter(|(_, client)| !client.unanswered.is_empty());
        let mut of_clients = of_clients
            .map(|(id, client)| format!("invariant 4: {id:?} has no outcome for {:?}", client.unanswered));
        let of_workers = self
            .workers
            .iter()
            .flat_map(|(id, worker)| worker.owed.unanswered.iter().map(move |asked| (id, asked)));
        let mut of_workers = of_workers.filter(|(_, (_, (head, _)))| head["op"] != "subscribe");
        of_clients.next().or_else(|| {
            of_workers.next().map(|(id, asked)| format!("invariant 4: {id:?} has no outcome for {asked:?}"))
        })
    }

    fn plugin_that_should_serve(&self) -> Option<String> {
        let serves = |plugin| {
            self.router.current_generation(plugin).is_some_and(|id| {
                let worker = &self.workers[&id];
                worker.code.start == Start::Succeeds || worker.is_hung || !worker.owed.is_activated
            })
        };
        let (plugin, _) =
            self.ledger.plugins.iter().find(|(plugin, record)| record.has_sound_build && !serves(plugin))?;
        Some(format!("invariant 5: `{plugin}` has not gone back to the last build that served"))
    }

    fn generation_that_should_have_gone(&self) -> Option<String> {
        let draining = self.router.status().draining;
        (!draining.is_empty()).then(|| format!("these never finish draining: {draining:?}"))
    }

    fn silent_loss(&self) -> Option<String> {
        let of_plugins = self.ledger.plugins.iter().find_map(|(plugin, record)| {
            let missed = record
                .cursor
                .and_then(|cursor| self.ledger.skipped(cursor, u64::MAX, |event| event.name == "noted"));
            (record.is_owed_a_gap || missed.is_some())
                .then(|| format!("invariant 6: `{plugin}` has missed events, and cannot tell"))
        });
        let of_clients = || {
            let mut listening = self
                .clients
                .iter()
                .filter(|(_, client)| client.is_sending || client.manner == Manner::Stream);
            listening.find_map(|(&id, client)| {
                let seq =
                    self.ledger.skipped(client.cursor?, u64::MAX, |event| self.is_promised(id, event))?;
                Some(format!("invariant 6: {id:?} never gets the event {seq}"))
            })
        };
        let of_mail = || {
            self.ledger
                .unread
                .first_key_value()
                .map(|letter| format!("invariant 6: {letter:?} is neither read nor reported lost"))
        };
        let of_keys =
            || self.shell.claimed.first().map(|name| format!("the key of {name} is never released"));
        of_plugins.or_else(of_clients).or_else(of_mail).or_else(of_keys)
    }
}
