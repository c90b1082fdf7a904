//! Reading a task's stored messages.

use anyhow::Result;
use hotplate_client::Client;
use hotplate_standard::task::{GetMessages, Message};

/// A streamed message is cut at 64 KiB, or up to three bytes sooner to keep a character whole.
const SHORTEST_FULL_PIECE: usize = 64 * 1024 - 3;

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

    /// Puts together again what was streamed as one text, and stored in pieces.
    pub async fn for_each_joined(mut self, mut take: impl FnMut(Message) -> Result<()>) -> Result<()> {
        let (mut open, mut was_full) = (None::<Message>, false);
        while let Some(page) = self.next_page().await? {
            for message in page {
                let is_streamed = message.partial.is_some();
                let is_full = is_streamed && message.text.len() >= SHORTEST_FULL_PIECE;
                let continues = std::mem::replace(&mut was_full, is_full) && is_streamed;
                match &mut open {
                    Some(open) if continues && open.kind == message.kind => open.text += &message.text,
                    open => open.replace(message).map_or(Ok(()), &mut take)?,
                }
            }
        }
        open.map_or(Ok(()), take)
    }
}
