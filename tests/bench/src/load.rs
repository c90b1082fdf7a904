//! The one load generator. It knows no protocol: it counts how often the text comes back.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::net::RecvFlags;

use crate::peers::Server;
use crate::samples::median;

pub const PATIENCE: Duration = Duration::from_secs(30);
pub const IN_FLIGHT: usize = 64;
pub const SUBSCRIBERS: usize = 64;
/// Ends the text, and is in nothing else that any server sends.
const MARK: u8 = b'~';
const SPELL: Duration = Duration::from_millis(700);

/// 200 bytes.
pub fn text() -> String {
    format!("{:.199}{}", "the quick brown fox jumps over the lazy dog ".repeat(5), char::from(MARK))
}

#[derive(Default)]
pub struct Dialect {
    /// What a caller, and what a subscriber, first sends, and what it then waits to read.
    pub greet: (Vec<u8>, &'static str),
    pub subscribe: (Vec<u8>, &'static str),
    pub echo: Vec<u8>,
    /// Empty for a server that cannot.
    pub announce: Vec<u8>,
}

pub struct Line {
    socket: UnixStream,
    buffer: Vec<u8>,
    /// How often one answer holds the text.
    pub copies: usize,
    copies_read: usize,
}

impl Line {
    pub fn over(socket: UnixStream) -> Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { socket, buffer: vec![0; 128 * 1024], copies: 1, copies_read: 0 })
    }

    pub fn open(server: &Server, greeting: &(Vec<u8>, &str)) -> Result<Self> {
        Self::greeted(server.connect()?, greeting)
    }

    pub fn greeted(socket: UnixStream, (opening, answer): &(Vec<u8>, &str)) -> Result<Self> {
        let mut line = Self::over(socket)?;
        line.socket.write_all(opening)?;
        let mut heard = String::new();
        while !heard.contains(answer) {
            heard += &String::from_utf8_lossy(line.read()?);
        }
        Ok(line)
    }

    fn read(&mut self) -> Result<&[u8]> {
        let length = self.socket.read(&mut self.buffer).context("the text did not come back")?;
        ensure!(length > 0, "the server closed the connection");
        Ok(&self.buffer[..length])
    }

    /// How many answers one read brings.
    fn read_texts(&mut self) -> Result<usize> {
        let copies = memchr::memchr_iter(MARK, self.read()?).count() + self.copies_read;
        self.copies_read = copies % self.copies;
        Ok(copies / self.copies)
    }

    pub fn round_trip(&mut self, request: &[u8]) -> Result<Duration> {
        let started = Instant::now();
        self.socket.write_all(request)?;
        while self.read_texts()? == 0 {}
        Ok(started.elapsed())
    }

    /// Each answer is replaced by a new call at once. `requests` gives so many of them.
    pub fn calls_per_second<R: AsRef<[u8]>>(
        &mut self,
        in_flight: usize,
        mut requests: impl FnMut(usize) -> R,
    ) -> Result<f64> {
        let (mut answered, mut free, started) = (0, in_flight, Instant::now());
        while started.elapsed() < SPELL {
            self.socket.write_all(requests(free).as_ref())?;
            free = self.read_texts()?;
            answered += free;
        }
        let rate = answered as f64 / started.elapsed().as_secs_f64();
        while free < in_flight {
            free += self.read_texts()?;
        }
        Ok(rate)
    }
}

/// The median, in microseconds.
pub fn round_trip(server: &Server) -> Result<f64> {
    let (mut line, started, mut times) =
        (Line::open(server, &server.dialect.greet)?, Instant::now(), Vec::new());
    while started.elapsed() < SPELL {
        times.push(line.round_trip(&server.dialect.echo)?.as_secs_f64() * 1e6);
    }
    Ok(median(times))
}

pub fn calls_per_second(server: &Server) -> Result<f64> {
    let (mut line, echo) = (Line::open(server, &server.dialect.greet)?, &server.dialect.echo);
    let requests = echo.repeat(IN_FLIGHT);
    line.calls_per_second(IN_FLIGHT, |count| &requests[..count * echo.len()])
}

/// The publisher stays two batches ahead of the slowest subscriber.
pub fn deliveries_per_second(server: &Server) -> Result<f64> {
    let subscribe = |_| Ok((Line::open(server, &server.dialect.subscribe)?, 0));
    let mut subscribers = (0..SUBSCRIBERS).map(subscribe).collect::<Result<Vec<_>>>()?;
    let mut publisher = Line::open(server, &server.dialect.greet)?;
    let (batch, started) = (server.dialect.announce.repeat(IN_FLIGHT), Instant::now());
    publisher.socket.write_all(&batch)?;
    let (mut sent, mut delivered) = (IN_FLIGHT, 0);
    while delivered < sent {
        if started.elapsed() < SPELL {
            publisher.socket.write_all(&batch)?;
            sent += IN_FLIGHT;
        }
        delivered += IN_FLIGHT;
        for (line, heard) in &mut subscribers {
            while *heard < delivered {
                *heard += line.read_texts()?;
            }
        }
        // Its acknowledgements, where the protocol has any.
        let _ = rustix::net::recv(&publisher.socket, &mut publisher.buffer[..], RecvFlags::DONTWAIT);
    }
    ensure!(subscribers.iter().all(|(_, heard)| *heard == sent), "a subscriber heard more than was sent");
    Ok((sent * SUBSCRIBERS) as f64 / started.elapsed().as_secs_f64())
}
