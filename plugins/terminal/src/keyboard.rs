//! What has been typed and not yet read. Typing never waits: that would hold up a connection's ordered commands.

use std::sync::Arc;

use hotplate_sdk::ChildInput;
use hotplate_sdk::prelude::*;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

const MOST_UNREAD: usize = 4 * 1024 * 1024;
/// So that single keys cannot pile up for ever.
const COST_OF_A_KEY: usize = 64;

pub struct Keyboard {
    pressed: mpsc::UnboundedSender<(String, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

impl Keyboard {
    /// The future passes keys on for as long as it is polled, and never completes.
    pub fn of<Never>(input: ChildInput) -> (Self, impl Future<Output = Never>) {
        let (pressed, mut queued) = mpsc::unbounded_channel::<(String, _)>();
        let typing = async move {
            while let Some((text, _room)) = queued.recv().await {
                // It fails only once the program has ended, which its output says too.
                let _ = input.write(text.as_bytes()).await;
            }
            std::future::pending().await
        };
        (Self { pressed, room: Arc::new(Semaphore::new(MOST_UNREAD)) }, typing)
    }

    pub fn press(&self, text: String) -> Result<()> {
        let size = COST_OF_A_KEY + text.len();
        let room =
            u32::try_from(size).ok().and_then(|size| self.room.clone().try_acquire_many_owned(size).ok());
        let problem =
            "the terminal's program would have more than 4 MiB of input unread, so none of this was typed";
        let _ = self.pressed.send((text, room.ok_or_else(|| Error::new(ErrorCode::Overloaded, problem))?));
        Ok(())
    }
}
