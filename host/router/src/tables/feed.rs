//! A plugin's subscription: a position in the sequence of events, which moves on as the plugin returns credit.

use std::borrow::Cow;
use std::sync::Arc;

use hotplate_protocol::link::{self, Kind, WINDOW};

use super::link_outbox::LinkOutbox;
use crate::base::ExchangeId;
use crate::boundary::{Event, Filter};

pub struct Feed {
    filter: Filter,
    /// The last `seq` that has been considered for it.
    cursor: u64,
    unacknowledged: usize,
    has_sent: bool,
}

impl Feed {
    pub fn new(filter: Filter, cursor: u64) -> Self {
        Self { filter, cursor, unacknowledged: 0, has_sent: false }
    }

    pub fn with_filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// For one that has been sent nothing.
    pub fn move_to(&mut self, cursor: u64) {
        self.cursor = cursor;
    }

    /// Credit comes in batches, so these may have been handled. If the plugin dies, nobody can tell.
    pub fn has_unacknowledged(&self) -> bool {
        self.unacknowledged > 0
    }

    pub fn has_sent(&self) -> bool {
        self.has_sent
    }

    /// For a worker that has gone. Returns whether any credit was outstanding.
    pub fn write_off(&mut self) -> bool {
        std::mem::take(&mut self.unacknowledged) > 0
    }

    pub fn credit(&mut self, bytes: usize) {
        self.unacknowledged = self.unacknowledged.saturating_sub(bytes);
    }

    /// Moves past `events`, up to the first that it wants and that `counts`. Returns whether there is one.
    pub fn skip_to<'a>(
        &mut self,
        events: impl Iterator<Item = (u64, Cow<'a, Arc<Event>>)>,
        counts: impl Fn(&Event) -> bool,
    ) -> bool {
        for (seq, event) in events {
            // What has been missed may have counted.
            if seq != self.cursor + 1 || (self.filter.admits_for_plugin(&event) && counts(&event)) {
                return true;
            }
            self.cursor = seq;
        }
        false
    }

    /// Sends what it wants of `events`, which are those still kept after its cursor, as far as its credit goes.
    pub fn pump<'a>(
        &mut self,
        mut events: impl Iterator<Item = (u64, Cow<'a, Arc<Event>>)>,
        id: ExchangeId,
        outbox: &mut LinkOutbox,
    ) {
        while self.unacknowledged < WINDOW
            && let Some((seq, event)) = events.next()
        {
            if std::mem::replace(&mut self.cursor, seq) + 1 != seq {
                outbox.signal(Kind::Gap, id);
            }
            if self.filter.admits_for_plugin(&event) {
                self.has_sent = true;
                self.unacknowledged += outbox
                    .push(|out| link::write(out, Kind::Event, id.into(), event.head(), event.payload()));
            }
        }
    }
}
