//! Telling the host which handler is keeping the plugin's thread. That thread cannot, so another looks on.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

/// The low half of `Watchdog::turn`.
const HANDLER: u64 = u32::MAX as u64;

pub(crate) struct Watchdog {
    /// `None` for a host that does not ask.
    limit: Option<Duration>,
    tell: Box<dyn Fn(String) + Send + Sync>,
    names: Mutex<Vec<String>>,
    /// The high half counts turns. The low half is the handler whose turn it is, counted from one, or else zero.
    turn: AtomicU64,
    /// An idle plugin uses no CPU, so its next turn must wake the thread.
    is_awake: AtomicBool,
    is_closed: AtomicBool,
    thread: OnceLock<Option<Thread>>,
}

/// One handler, as its watchdog knows it.
pub(crate) struct Watched {
    watchdog: Arc<Watchdog>,
    number: u64,
}

/// Ends the turn even if the handler panics.
struct Turn<'a>(&'a AtomicU64);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.store(self.0.load(Relaxed) & !HANDLER, Relaxed);
    }
}

impl Watchdog {
    pub fn new(limit: Option<Duration>, tell: impl Fn(String) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            limit,
            tell: Box::new(tell),
            names: Mutex::default(),
            turn: 0.into(),
            is_awake: false.into(),
            is_closed: false.into(),
            thread: OnceLock::new(),
        })
    }

    /// `name` is the handler's, in its author's words.
    pub fn watch(self: &Arc<Self>, name: String) -> Arc<Watched> {
        let mut names = self.names.lock();
        names.push(name);
        Arc::new(Watched { watchdog: self.clone(), number: names.len() as u64 })
    }

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.thread.get().into_iter().flatten().for_each(Thread::unpark);
    }

    #[cold]
    fn wake(self: &Arc<Self>) {
        self.is_awake.store(true, SeqCst);
        let start = || {
            let (limit, this) = (self.limit?, self.clone());
            let started = thread::Builder::new().name("watchdog".into()).spawn(move || this.look_on(limit));
            started.ok().map(|started| started.thread().clone())
        };
        self.thread.get_or_init(start).iter().for_each(Thread::unpark);
    }

    /// It counts its own looks and not the time, so a process that was suspended blames no handler.
    fn look_on(&self, limit: Duration) {
        const LOOKS: u32 = 4;
        let (mut last, mut unchanged) = (0, 0u32);
        while !self.is_closed.load(SeqCst) {
            let turn = self.turn.load(SeqCst);
            (last, unchanged) = (turn, if turn == last { unchanged.saturating_add(1) } else { 0 });
            match (turn & HANDLER).checked_sub(1) {
                Some(handler) if unchanged == LOOKS => {
                    let name = self.names.lock().get(handler as usize).cloned();
                    (self.tell)(name.unwrap_or_default());
                }
                None if unchanged > 0 => {
                    self.is_awake.store(false, SeqCst);
                    if self.turn.load(SeqCst) == turn {
                        thread::park();
                    }
                    continue;
                }
                _ => {}
            }
            thread::sleep(limit / LOOKS);
        }
    }
}

impl Watched {
    /// Turns never overlap, since a plugin's async code runs one piece at a time.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let Watchdog { turn, is_awake, .. } = &*self.watchdog;
        turn.store((turn.load(Relaxed) | HANDLER).wrapping_add(1) | self.number, SeqCst);
        let _turn = Turn(turn);
        if !is_awake.load(SeqCst) {
            self.watchdog.wake();
        }
        work()
    }

    /// Not an `async fn`, which would hold `work` several times over, so that a large handler overflowed the stack.
    pub fn drive<F: Future>(self: &Arc<Self>, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (watched, mut work) = (self.clone(), Box::pin(work));
        std::future::poll_fn(move |waker| watched.run(|| work.as_mut().poll(waker)))
    }
}

#[test]
fn watching_a_handler_does_not_multiply_its_size() {
    let watched = Watchdog::new(None, drop).watch(String::new());
    assert!(size_of_val(&watched.drive(std::future::ready([0u8; 4096]))) < 4096);
}
