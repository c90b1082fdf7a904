//! Frames over TCP, once the client has authenticated.

use std::net::SocketAddr;
use std::sync::Arc;

use hotplate_protocol::frame::{self, FORM_FEED, FrameSplitter};
use hotplate_protocol::host::Authenticate;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::{Command, Error, ErrorCode, decode, server};
use hotplate_router::{Arrival, Fault, Limits, Permit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{timeout, timeout_at};

use super::stream::Stream;
use super::visitor::{Port, Shared, Visitor};
use crate::config::Auth;
use crate::transport::connection;
use crate::transport::reader::{FORM_FEED_TIMEOUT, form_feed_hint, opening_of};

pub async fn serve(
    shared: &Shared,
    port: &Port,
    Visitor { mut stream, address, deadline, refusal }: Visitor,
) {
    let router = &shared.router;
    let mut request = None;
    let admitted = match (refusal, port.settings.auth) {
        (Some(fault), _) => Err(fault),
        (None, Auth::None) => Ok((Permit::anonymous(port.settings.grants.clone()), Vec::new())),
        (None, Auth::Token) => {
            let mut newcomer = Newcomer {
                shared,
                stream: &mut stream,
                address,
                limits: router.limits(),
                request: &mut request,
            };
            match router.stopping().run_until_cancelled(timeout_at(deadline, newcomer.authenticate())).await {
                Some(Ok(Some(outcome))) => outcome,
                Some(Err(_)) => {
                    let waited = humantime::format_duration(router.limits().unauthenticated_time);
                    Err(unauthenticated(
                        address,
                        format_args!("within {waited} (limits.unauthenticated_time)"),
                    ))
                }
                _ => return,
            }
        }
    };
    let (reader, writer) = tokio::io::split(stream);
    match admitted {
        Ok((permit, unread)) => {
            let arrival = Arrival::over(port.scheme(), port.name.clone(), address, permit);
            connection::serve(router, std::io::Cursor::new(unread).chain(reader), writer, arrival).await;
        }
        Err(fault) => connection::refuse(router, reader, writer, request.as_ref(), fault).await,
    }
}

fn unauthenticated(address: SocketAddr, limit: std::fmt::Arguments<'_>) -> Fault {
    let problem = format!("{address} did not send `Authenticate {{token}}` {limit}");
    ("unauthenticated", Error::new(ErrorCode::Unauthenticated, problem))
}

/// A connection that is not a client yet.
struct Newcomer<'a> {
    shared: &'a Shared,
    stream: &'a mut Stream,
    address: SocketAddr,
    limits: &'a Limits,
    /// Of its `Authenticate`, for the refusal.
    request: &'a mut Option<RequestId>,
}

impl Newcomer<'_> {
    /// Also returns what has been read from its `Authenticate` on, which is then run and answered like any
    /// other command. `None` if the client has gone.
    async fn authenticate(&mut self) -> Option<Result<(Arc<Permit>, Vec<u8>), Fault>> {
        let (mut splitter, mut allowance) =
            (FrameSplitter::new(usize::MAX), self.limits.unauthenticated_input);
        let (mut has_opened, mut form_feed_in_doubt) = (false, true);
        while allowance > 0 {
            let mut limited = (&mut *self.stream).take(allowance as u64);
            match timeout(FORM_FEED_TIMEOUT, limited.read_buf(splitter.writable())).await {
                Ok(read) => allowance -= read.ok().filter(|&length| length > 0)?,
                Err(_) if form_feed_in_doubt && frame::starts_with_whole_object(splitter.unread()) => {
                    form_feed_in_doubt = false;
                    self.answer(None, &form_feed_hint()).await?;
                }
                Err(_) => {}
            }
            if !has_opened {
                splitter.skip_padding();
                match opening_of(splitter.unread()) {
                    Some(Ok(())) => has_opened = true,
                    Some(Err(fault)) => return Some(Err(fault)),
                    None => continue,
                }
            }
            while let Ok(Some(frame)) = splitter.next_frame() {
                let frame = frame.to_vec();
                if let Some(token) = self.token_in(&frame).await? {
                    let permit = self.shared.authenticate(self.address.ip(), &token).await;
                    return Some(
                        permit.map(|permit| (permit, [&frame[..], &[FORM_FEED], splitter.unread()].concat())),
                    );
                }
            }
        }
        let most = self.limits.unauthenticated_input;
        Some(Err(unauthenticated(
            self.address,
            format_args!("in its first {most} bytes (limits.unauthenticated_input)"),
        )))
    }

    /// Answers any other frame with an error.
    async fn token_in(&mut self, frame: &[u8]) -> Option<Option<String>> {
        let text = frame::repair(frame::trim(frame));
        let (id, error) = match Request::parse(&text, self.limits.nesting.get()) {
            _ if text.is_empty() => return Some(None),
            Ok(request) if request.command == Authenticate::NAME => match decode(request.data.as_bytes()) {
                Ok(Authenticate { token }) => {
                    *self.request = request.id;
                    return Some(Some(token));
                }
                Err(error) => (request.id, error),
            },
            Ok(request) => {
                (request.id, Error::new(ErrorCode::Unauthenticated, "send `Authenticate {token}` first"))
            }
            Err(bad) => (bad.id, bad.error),
        };
        self.answer(id.as_ref(), &error).await.map(|()| None)
    }

    async fn answer(&mut self, id: Option<&RequestId>, error: &Error) -> Option<()> {
        let mut frame = Vec::new();
        server::write_reply(&mut frame, id, Err(error));
        self.stream.write_all(&frame).await.ok()?;
        self.stream.flush().await.ok()
    }
}
