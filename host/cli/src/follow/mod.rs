//! Following a task until it rests, with its output whole even if events are missed.

mod printer;

use anyhow::{Result, bail};
use hotplate_client::host::Subscribe;
use hotplate_client::task::{GetMessages, GetTask, Message, STATUS_CHANGED, Task, TaskStatus};
use hotplate_client::{Client, Event, Received};
use printer::Printer;

use crate::args::OutputFormat;

/// A task's stored messages, a page at a time.
pub struct Transcript<'a> {
    client: &'a Client,
    query: Option<GetMessages>,
}

impl<'a> Transcript<'a> {
    pub fn after(client: &'a Client, id: &str, ts: Option<u64>) -> Self {
        Self {
            client,
            query: Some(GetMessages { task_id: Some(id.to_owned()), cursor: ts, ..GetMessages::default() }),
        }
    }

    pub async fn next_page(&mut self) -> Result<Option<Vec<Message>>> {
        let Some(query) = self.query.take() else { return Ok(None) };
        let page = self.client.call(&query).await?;
        self.query = page.next.map(|ts| GetMessages { cursor: Some(ts), ..query });
        Ok(Some(page.messages))
    }
}

pub struct Follower {
    pub client: Client,
    pub id: String,
    /// The host's latest event before the turn was asked for.
    seq: u64,
    printer: Printer,
}

fn says_it_rests(event: &Event) -> bool {
    event.name == STATUS_CHANGED
        && event.parse::<(String, TaskStatus)>().is_ok_and(|(_, status)| !status.is_active())
}

impl Follower {
    /// Messages up to `last_ts` are old, and are not printed.
    pub fn new(client: Client, id: String, seq: u64, last_ts: Option<u64>, format: OutputFormat) -> Self {
        Self { printer: Printer::new(format, &id, last_ts), client, id, seq }
    }

    /// `is_resting`: no turn was opened, so no event will say that one has ended.
    pub async fn until_rest(&mut self, mut is_resting: bool) -> Result<Task> {
        let filter = Subscribe {
            events: Some(vec!["*".to_owned()]),
            subject: Some(self.id.clone()),
            since: Some(self.seq),
            host_id: Some(self.client.ack().host_id.clone()),
            directory: None,
        };
        let mut events = self.client.events(filter).await?;
        loop {
            // An event may be out of date by the time it is read, so the host has the last word.
            if is_resting && let Some(task) = self.catch_up().await? {
                self.printer.outcome(&task).await?;
                return Ok(task);
            }
            is_resting = tokio::select! {
                biased;
                received = events.next() => match received? {
                    Received::Event(event) => self.printer.event(&event).await.map(|()| says_it_rests(&event))?,
                    _ => true,
                },
                () = self.client.closed() => bail!("the host stopped, so task {} was interrupted", self.id),
            };
        }
    }

    /// Prints what the store has and the events have not brought. Returns the task if it is resting.
    async fn catch_up(&mut self) -> Result<Option<Task>> {
        let task = self.client.call(&GetTask { task_id: Some(self.id.clone()) }).await?;
        let mut transcript = Transcript::after(&self.client, &self.id, self.printer.finished_up_to());
        while let Some(page) = transcript.next_page().await? {
            for message in page {
                self.printer.stored_message(message).await?;
            }
        }
        Ok(Some(task).filter(|task| !task.status.is_active()))
    }
}
