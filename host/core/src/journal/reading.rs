//! Reading a journal's latest entries, or those after a cursor.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::Path;

use hotplate_protocol::journal::JournalPage;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::writing::FORMAT;

/// The latest entries are mostly within this many bytes of the end.
const TAIL: u64 = 256 << 10;
/// What a cursor has for its file while there is none.
const NO_FILE: u64 = 0;

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub after: Option<&'a str>,
    /// Of the latest entries. It does not count with `after`.
    pub limit: usize,
    pub bytes: usize,
}

#[derive(Deserialize)]
struct Head {
    format: u32,
    dropped: Option<u64>,
}

/// One of its two files.
struct Part {
    lines: BufReader<File>,
    /// A hash of its first line. An inode's number would be used again.
    id: u64,
}

fn open(path: &Path) -> io::Result<Option<Part>> {
    let mut lines = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => BufReader::new(file?),
    };
    let (mut first, mut hasher) = (Vec::new(), DefaultHasher::new());
    lines.read_until(b'\n', &mut first)?;
    hasher.write(&first);
    Ok(first.ends_with(b"\n").then(|| Part { lines, id: hasher.finish() }))
}

/// The older first.
fn parts_of(path: &Path) -> io::Result<Vec<Part>> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // In this order, a new file that is begun meanwhile makes one of them appear twice, and none go missing.
    let newer = open(&path)?;
    let mut parts = Vec::from_iter(open(&path.with_added_extension("1"))?.into_iter().chain(newer));
    parts.dedup_by_key(|part| part.id);
    Ok(parts)
}

struct Scan<'a, Entry> {
    query: Query<'a>,
    /// Each with the length of its line.
    entries: VecDeque<(Entry, usize)>,
    bytes: usize,
    dropped: u64,
    unreadable: u64,
    cursor: (u64, u64),
}

impl<'a, Entry: DeserializeOwned> Scan<'a, Entry> {
    /// Reads `parts`, from `start` in the first of them.
    fn of(
        parts: &mut [Part],
        mut start: u64,
        query: Query<'a>,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> io::Result<Self> {
        let mut scan = Self {
            query,
            entries: VecDeque::new(),
            bytes: 0,
            dropped: 0,
            unreadable: 0,
            cursor: (NO_FILE, 0),
        };
        let mut line = Vec::new();
        for part in parts {
            scan.cursor = (part.id, part.lines.seek(SeekFrom::Start(std::mem::take(&mut start)))?);
            // One without its end is being written.
            while part.lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                if query.after.is_some() && scan.bytes > 0 && scan.bytes + line.len() > query.bytes {
                    return Ok(scan);
                }
                scan.cursor.1 += line.len() as u64;
                scan.take(&line, &is_wanted);
                line.clear();
            }
            line.clear();
        }
        Ok(scan)
    }

    fn take(&mut self, line: &[u8], is_wanted: impl Fn(&Entry) -> bool) {
        match serde_json::from_slice(line).ok().filter(|head: &Head| head.format <= FORMAT) {
            _ if line.trim_ascii().is_empty() => {}
            Some(Head { dropped: Some(count), .. }) => self.dropped = self.dropped.saturating_add(count),
            Some(_) if let Ok(entry) = serde_json::from_slice(line) => {
                if is_wanted(&entry) {
                    self.entries.push_back((entry, line.len()));
                    self.bytes += line.len();
                }
            }
            _ => self.unreadable += 1,
        }
        while self.query.after.is_none()
            && (self.entries.len() > self.query.limit || self.bytes > self.query.bytes)
            && let Some((_, length)) = self.entries.pop_front()
        {
            self.bytes -= length;
        }
    }

    fn into_page(self, has_lost_its_place: bool) -> JournalPage<Entry> {
        let Self { dropped, unreadable, cursor: (file, offset), .. } = self;
        let gaps = [
            has_lost_its_place
                .then(|| "some lines were deleted to make room before they had been read".to_owned()),
            (dropped > 0).then(|| {
                format!("{dropped} lines were dropped: they came too fast, or could not be written")
            }),
            (unreadable > 0).then(|| format!("{unreadable} lines are damaged, or of a newer release")),
        ];
        JournalPage {
            entries: self.entries.into_iter().map(|(entry, _)| entry).collect(),
            cursor: format!("{file}:{offset}"),
            gaps: gaps.into_iter().flatten().collect(),
        }
    }
}

/// Fails with `InvalidInput` if `after` is no cursor.
pub fn read<Entry: DeserializeOwned>(
    path: &Path,
    query: Query<'_>,
    is_wanted: impl Fn(&Entry) -> bool,
) -> io::Result<JournalPage<Entry>> {
    let mut parts = parts_of(path)?;
    if let Some(cursor) = query.after {
        let numbers =
            cursor.split_once(':').and_then(|(file, offset)| file.parse().ok().zip(offset.parse().ok()));
        let (file, offset): (u64, u64) = numbers.ok_or(ErrorKind::InvalidInput)?;
        return Ok(match parts.iter().position(|part| part.id == file) {
            Some(at) => Scan::of(&mut parts[at..], offset, query, is_wanted)?.into_page(false),
            None => Scan::of(&mut parts, 0, query, is_wanted)?.into_page(file != NO_FILE),
        });
    }
    if let Some(newest) = parts.last_mut()
        && let Some(start) = newest.lines.get_ref().metadata()?.len().checked_sub(TAIL)
    {
        let start = newest.lines.seek(SeekFrom::Start(start))? + newest.lines.skip_until(b'\n')? as u64;
        let tail = Scan::of(std::slice::from_mut(newest), start, query, &is_wanted)?;
        if tail.entries.len() == query.limit {
            return Ok(tail.into_page(false));
        }
    }
    Ok(Scan::of(&mut parts, 0, query, is_wanted)?.into_page(false))
}
