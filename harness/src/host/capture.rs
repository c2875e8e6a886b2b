//! A program's output, in bounded memory and on bounded disk.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use kubematrix_core::judge::{is_shell_complaint, is_warning};
use kubematrix_core::text;
use parking_lot::{Mutex, MutexGuard};
use tempfile::SpooledTempFile;
use tokio::io::{AsyncRead, AsyncReadExt};

const HEAD_LIMIT: usize = 8 << 20;
const TAIL_LIMIT: usize = 64 << 10;
const LINE_LIMIT: usize = 8 << 10;
const NOTED_LIMIT: usize = 1000;

/// Keeps the first 8 MiB in a file and the last 64 KiB in memory. Clones share the content.
#[derive(Clone)]
pub struct Capture(Arc<Mutex<Kept>>);

struct Kept {
    head: SpooledTempFile,
    head_length: usize,
    tail: Vec<u8>,
    total: usize,
    /// The start of the line that is not finished yet.
    line: Vec<u8>,
    noted: Noted,
}

/// The lines that count even where the output is too long to keep.
#[derive(Clone, Default)]
pub struct Noted {
    pub warnings: Vec<String>,
    pub shell_complaints: Vec<String>,
}

impl Noted {
    fn read(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_end();
        if let Some(warning) = is_warning(line) {
            self.warnings.extend((self.warnings.len() < NOTED_LIMIT).then(|| warning.into()));
        } else if self.shell_complaints.len() < NOTED_LIMIT && is_shell_complaint(line) {
            self.shell_complaints.push(line.into());
        }
    }
}

impl Capture {
    pub fn new(scratch: &Path) -> Self {
        let head = tempfile::spooled_tempfile_in(TAIL_LIMIT, scratch);
        let kept = Kept { head, head_length: 0, tail: Vec::new(), total: 0, line: Vec::new(), noted: Noted::default() };
        Self(Arc::new(Mutex::new(kept)))
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.0.lock()
    }

    /// Fills a stream's own capture, and the one that it shares with another stream.
    pub(super) async fn pump(mut from: impl AsyncRead + Unpin, [own, shared]: [Self; 2]) {
        let mut buffer = vec![0; TAIL_LIMIT];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            own.scan(&buffer[..count]);
            own.append(&buffer[..count]);
            shared.append(&buffer[..count]);
        }
        own.scan(b"\n");
    }

    fn scan(&self, bytes: &[u8]) {
        let kept = &mut *self.kept();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            // Only the start of a very long line is looked at.
            let room = LINE_LIMIT - kept.line.len();
            kept.line.extend_from_slice(&part[..part.len().min(room)]);
            if part.ends_with(b"\n") {
                kept.noted.read(&kept.line);
                kept.line.clear();
            }
        }
    }

    pub fn noted(&self) -> Noted {
        self.kept().noted.clone()
    }

    /// How many bytes have been printed.
    pub fn printed(&self) -> usize {
        self.kept().total
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn append(&self, bytes: &[u8]) {
        let kept = &mut *self.kept();
        // If the disk is full the head just ends early, and `is_whole` says so.
        if kept.head_length == kept.total && kept.total < HEAD_LIMIT && kept.head.write_all(bytes).is_ok() {
            kept.head_length += bytes.len();
        }
        kept.total += bytes.len();
        kept.tail.extend_from_slice(bytes);
        kept.tail.drain(..kept.tail.len().saturating_sub(TAIL_LIMIT));
    }

    /// Whether [`Self::text`] is all that the program printed.
    pub fn is_whole(&self) -> bool {
        self.is_whole_from(0)
    }

    pub fn is_whole_from(&self, start: usize) -> bool {
        let kept = self.kept();
        kept.head_length.max(start) + kept.tail.len() >= kept.total
    }

    pub fn text(&self) -> String {
        self.text_from(0)
    }

    /// What came after the first `start` bytes.
    pub fn text_from(&self, start: usize) -> String {
        let kept = &mut *self.kept();
        let mut bytes = Vec::new();
        if start < kept.head_length {
            let _ = kept.head.seek(SeekFrom::Start(start as u64)).and_then(|_| kept.head.read_to_end(&mut bytes));
            bytes.truncate(kept.head_length - start);
        }
        let rest = kept.total - start - bytes.len();
        if rest > kept.tail.len() {
            bytes.extend(format!("\n… {} bytes left out …\n", rest - kept.tail.len()).bytes());
        }
        bytes.extend(&kept.tail[kept.tail.len().saturating_sub(rest)..]);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn last_lines(&self, count: usize) -> String {
        text::last_lines(&String::from_utf8_lossy(&self.kept().tail), count).into()
    }
}

/// The last `limit` bytes of a log, or nothing if it cannot be read.
pub fn tail_of_file(path: &Path, limit: u64) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
        file.take(limit).read_to_end(&mut bytes)
    });
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_output_keeps_its_head_and_tail_and_says_so() {
        let capture = Capture::new(&std::env::temp_dir());
        capture.append(b"first\n");
        assert_eq!((capture.text().as_str(), capture.is_whole()), ("first\n", true));
        (0..200).for_each(|_| capture.append(&[b'x'; TAIL_LIMIT]));
        capture.append(b"\nlast\n");
        let text = capture.text();
        assert!(text.starts_with("first\nxx") && text.ends_with("xx\nlast\n") && text.contains("bytes left out"));
        assert!(text.len() < HEAD_LIMIT + 3 * TAIL_LIMIT && !capture.is_whole());
        assert_eq!(capture.last_lines(1), "last");
        let start = capture.printed() - 5;
        assert_eq!((capture.text_from(start).as_str(), capture.is_whole_from(start)), ("last\n", true));
        assert!(capture.text_from(2).starts_with("rst\nxx") && !capture.is_whole_from(2));
    }

    #[test]
    fn a_warning_is_found_however_the_reads_cut_it() {
        let printed = b"one\nWarning: old\r\nbash: line 1: kubctl: command not found\n";
        for size in 1..printed.len() {
            let capture = Capture::new(&std::env::temp_dir());
            printed.chunks(size).for_each(|chunk| capture.scan(chunk));
            assert_eq!((capture.noted().warnings, capture.noted().shell_complaints.len()), (vec!["old".into()], 1));
        }
    }
}
