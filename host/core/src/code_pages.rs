//! Unmapping the pages of the executable that have been used, so that a process holds only those that it goes on using.
//!
//! Most of what a start touches is never needed again. The pages stay in the system's file cache, where nothing
//! claims them any more, and one that is needed comes back from there.

use std::ops::Range;

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn unmap() {
    let mappings = std::fs::read_to_string("/proc/self/smaps").unwrap_or_default();
    for range in unchanged_parts(&mappings, unmap as *const () as usize) {
        // SAFETY: this maps a file, cannot be written, and holds no changed page, so it reads the same afterwards.
        unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn unmap() {}

struct Mapping<'a> {
    range: Range<usize>,
    /// Its device and inode.
    file: Option<[&'a str; 2]>,
    is_resident: bool,
    may_differ_from_file: bool,
}

/// Of the file that is mapped at `address`. Relocations and a debugger's breakpoints are changes.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
fn unchanged_parts(smaps: &str, address: usize) -> Vec<Range<usize>> {
    let mut all: Vec<Mapping<'_>> = Vec::new();
    for line in smaps.lines() {
        match (&Vec::from_iter(line.split_whitespace())[..], all.last_mut()) {
            (["Anonymous:" | "Swap:", size, ..], Some(last)) => last.may_differ_from_file |= *size != "0",
            // QEMU gives 0 for every size, whatever has changed.
            (["Rss:", size, ..], Some(last)) => last.is_resident = *size != "0",
            ([range, rights, _, device, inode, ..], _) if !range.ends_with(':') => {
                let number = |hex| usize::from_str_radix(hex, 16).unwrap_or(0);
                let (start, end) = range.split_once('-').unwrap_or_default();
                all.push(Mapping {
                    range: number(start)..number(end),
                    file: (*inode != "0").then_some([device, inode]),
                    is_resident: false,
                    may_differ_from_file: rights.contains('w'),
                });
            }
            _ => {}
        }
    }
    let own = all.iter().find(|mapping| mapping.range.contains(&address)).and_then(|mapping| mapping.file);
    all.retain(|mapping| {
        own.is_some() && mapping.file == own && mapping.is_resident && !mapping.may_differ_from_file
    });
    all.into_iter().map(|mapping| mapping.range).collect()
}

#[test]
fn only_what_can_be_read_from_the_file_again_is_unmapped() {
    let smaps = [
        ("1000-2000 r--p 00000000 fe:00 7 /a b", 0, 0),
        ("2000-3000 r-xp 00001000 fe:00 7 /a b", 0, 0),
        ("3000-4000 r--p 00002000 fe:00 7 /a b", 4, 0),
        ("4000-5000 r--p 00003000 fe:00 7 /a b", 0, 4),
        ("5000-6000 rw-p 00004000 fe:00 7 /a b", 0, 0),
        ("6000-7000 r-xp 00000000 fe:00 8 /library", 0, 0),
        ("7000-8000 r-xp 00000000 00:00 0", 0, 0),
    ]
    .map(|(head, changed, swapped)| {
        format!("{head}\nRss: 4 kB\nAnonymous: {changed} kB\nSwap: {swapped} kB\nVmFlags: rd ex mr mw me\n")
    })
    .concat();
    assert_eq!(unchanged_parts(&smaps, 0x2800), [0x1000..0x2000, 0x2000..0x3000]);
    assert_eq!(unchanged_parts(&smaps, 0x7800), []);
    assert_eq!(unchanged_parts(&smaps.replace("4 kB", "0 kB"), 0x2800), []);
}
