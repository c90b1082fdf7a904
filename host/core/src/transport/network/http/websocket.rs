//! `GET /ws`: the socket's frames, one in each message.

use axum::Extension;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hotplate_protocol::frame::FORM_FEED;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Arrival, ClientId, Fault, Input, Limits, Router};
use tokio::time::{Instant, sleep_until, timeout};

use super::response::Failure;
use super::visit::Visit;
use crate::shared_router::{SharedRouter, Signals};
use crate::transport::connection::{LINGER, Outlet, converse, note_refusal, refusal_frame};
use crate::transport::network::stream::Meter;
use crate::transport::reader::{stalled, wait_for_room};

pub const PATH: &str = "/ws";
/// Small, because every idle connection holds one.
const READ_BUFFER: usize = 8 * 1024;
/// What comes before the payload of a client's ping or pong.
const CONTROL_HEADER: usize = 6;

pub async fn upgrade(
    Extension(visit): Extension<Visit>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let upgrade = upgrade.map_err(|problem| {
        Error::new(ErrorCode::BadFrame, format_args!("this is no WebSocket handshake: {problem}"))
    })?;
    let limit = visit.router().limits().frame;
    let tracker = visit.connection.shared.connections.clone();
    Ok(upgrade
        .read_buffer_size(READ_BUFFER)
        .max_frame_size(limit)
        .max_message_size(limit)
        // Only pongs to a client that pings and does not read can pile up there.
        .max_write_buffer_size(2 * limit + 1024 * 1024)
        .on_upgrade(move |socket| tracker.track_future(serve(visit, socket))))
}

struct Messages(SplitSink<WebSocket, Message>);

impl Outlet for Messages {
    async fn deliver(&mut self, frames: &[u8]) -> bool {
        for frame in frames.split(|&byte| byte == FORM_FEED).filter(|frame| !frame.is_empty()) {
            if self.0.feed(Message::text(String::from_utf8_lossy(frame).into_owned())).await.is_err() {
                return false;
            }
        }
        self.0.flush().await.is_ok()
    }
}

async fn serve(Visit { connection, permit }: Visit, socket: WebSocket) {
    let router = &connection.shared.router;
    let (sink, mut messages) = socket.split();
    let mut outlet = Messages(sink);
    let transport = if connection.port.tls.is_some() { "wss" } else { "ws" };
    let (mut farewell, mut cause, mut time_limit) = (Vec::new(), None, LINGER);
    match router.connect(Arrival::over(transport, connection.port.name.clone(), connection.address, permit)) {
        Ok((id, signals)) => {
            let reading = async {
                let inlet = Inlet {
                    router,
                    id,
                    signals: &signals,
                    meter: &connection.meter,
                    limits: router.limits(),
                };
                let fault = inlet.read(&mut messages).await;
                cause = fault.as_ref().map(|(_, error)| error.code);
                // A WebSocket has no half-close.
                if fault.is_none() {
                    router.handle(Input::OutputEnded(id));
                }
                router.handle(Input::InputEnded(id, fault));
            };
            converse(router, id, &signals, reading, &mut outlet).await;
            if signals.closed.is_cancelled() {
                time_limit = std::time::Duration::ZERO;
            }
        }
        Err(fault) => {
            cause = Some(fault.1.code);
            note_refusal(router, &fault);
            farewell = refusal_frame(None, &fault);
        }
    }
    let code = match cause {
        Some(ErrorCode::TooLarge) => close_code::SIZE,
        Some(ErrorCode::BadFrame) => close_code::PROTOCOL,
        Some(ErrorCode::Overloaded) => close_code::AGAIN,
        _ if router.read(Router::is_replaced) => close_code::RESTART,
        _ if router.stopping().is_cancelled() => close_code::AWAY,
        _ => close_code::POLICY,
    };
    let closing = async {
        outlet.deliver(&farewell).await;
        // This fails if the client has closed first, whose own code is then sent back.
        let _ = outlet.0.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
        outlet.0.close().await
    };
    let _ = timeout(time_limit, closing).await;
}

struct Inlet<'a> {
    router: &'a SharedRouter,
    id: ClientId,
    signals: &'a Signals,
    meter: &'a Meter,
    limits: &'a Limits,
}

impl Inlet<'_> {
    /// Reads until the client has closed, or has earned the returned fault.
    async fn read(&self, messages: &mut SplitStream<WebSocket>) -> Option<Fault> {
        // What the meter read past this is part of a message that is not whole yet.
        let (mut accounted, mut last_progress) = (self.meter.total(), Instant::now());
        loop {
            let held = self.meter.total().saturating_sub(accounted);
            self.router.handle(Input::Buffered(self.id, held));
            let message = tokio::select! {
                biased;
                message = messages.next() => message?,
                () = self.meter.moved.notified() => {
                    last_progress = Instant::now();
                    continue;
                }
                () = sleep_until(last_progress + self.limits.stalled_frame), if held > 0 => return Some(stalled(self.limits.stalled_frame)),
            };
            match message {
                Ok(Message::Close(_)) => return None,
                Ok(Message::Ping(payload) | Message::Pong(payload)) => {
                    accounted = (accounted + CONTROL_HEADER + payload.len()).min(self.meter.total());
                }
                Ok(message) => {
                    accounted = self.meter.total();
                    while self.router.read(|router| router.must_pause(self.id)) {
                        wait_for_room(self.router, self.id, self.signals).await;
                    }
                    self.router.handle(Input::Frame(self.id, &message.into_data()));
                }
                Err(error) => return self.fault_for(error),
            }
            // Buffered messages never wait, and the writer shares this task.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn fault_for(&self, error: axum::Error) -> Option<Fault> {
        use tungstenite::error::{Error as Broken, ProtocolError};
        match *error.into_inner().downcast::<Broken>().ok()? {
            Broken::Capacity(_) => {
                let problem = format!(
                    "the message is longer than the limit of {} bytes (limits.frame)",
                    self.limits.frame
                );
                Some(("frame_too_large", Error::new(ErrorCode::TooLarge, problem)))
            }
            Broken::Protocol(ProtocolError::ResetWithoutClosingHandshake) => None,
            error @ (Broken::Protocol(_) | Broken::Utf8(_)) => {
                Some(("not_a_frame", Error::new(ErrorCode::BadFrame, error)))
            }
            _ => None,
        }
    }
}
