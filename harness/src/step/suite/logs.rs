//! The files to which a wrapper may have sent a test tool's output.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use kubematrix_core::suite::{Collector, Printed};

use crate::host;

const ENDINGS: [&str; 3] = ["log", "out", "txt"];
/// How much of a log's end is read.
const READ_LIMIT: u64 = 4 << 20;
/// How much of an earlier log is compared, to tell whether it was added to or written anew.
const COMPARED: u64 = 1 << 10;

#[derive(Default)]
pub struct Logs {
    /// The length and the last bytes of each that was there before the suite.
    earlier: HashMap<PathBuf, (u64, Vec<u8>)>,
    written: BTreeSet<PathBuf>,
}

fn is_log(file: &Path) -> bool {
    file.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending))
}

fn length_of(file: &Path) -> u64 {
    file.metadata().map_or(0, |data| data.len())
}

fn bytes_before(file: &Path, end: u64) -> Option<Vec<u8>> {
    let start = end.saturating_sub(COMPARED);
    let mut bytes = vec![0; (end - start) as usize];
    File::open(file).ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}

impl Logs {
    pub fn note_earlier(&mut self, file: &Path) {
        if !is_log(file) {
            return;
        }
        let length = length_of(file);
        if let Some(last_bytes) = bytes_before(file, length) {
            self.earlier.insert(file.into(), (length, last_bytes));
        }
    }

    pub fn note_written(&mut self, file: &Path) {
        if is_log(file) {
            self.written.insert(file.into());
        }
    }

    /// A log, and the name of a test that has failed in it but not in `known`.
    pub fn failure_beyond(&self, known: &Collector<'_>) -> Option<(&Path, String)> {
        for log in &self.written {
            let own_part = host::tail_of_file(log, self.own_length(log).min(READ_LIMIT));
            if let Some(test) = Printed::of(own_part.lines()).failure_beyond(known) {
                return Some((log, test.into()));
            }
        }
        None
    }

    /// How much of a log this suite has written. The rest may be another version's.
    fn own_length(&self, log: &Path) -> u64 {
        let length = length_of(log);
        match self.earlier.get(log) {
            Some((end, last)) if *end < length && bytes_before(log, *end).as_ref() == Some(last) => length - end,
            _ => length,
        }
    }
}

#[cfg(test)]
mod tests {
    use kubematrix_core::redact::Redactor;

    use super::*;

    #[test]
    fn only_what_this_suite_has_written_to_a_log_counts() {
        let (failed, passed) = ("--- FAIL: TestA (0.00s)\n", "--- PASS: TestA (0.00s)\n");
        for (before, after, has_failed) in [
            (failed, format!("{failed}{passed}"), false),
            (passed, format!("{passed}{failed}"), true),
            (failed, failed.to_owned(), true),
            (passed, format!("{failed}{passed}"), true),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let (file, mut logs) = (dir.path().join("test.log"), Logs::default());
            std::fs::write(&file, before).unwrap();
            logs.note_earlier(&file);
            std::fs::write(&file, &after).unwrap();
            logs.note_written(&file);
            let secrets = Redactor::of_a_cell();
            let found = logs.failure_beyond(&Collector::new(&secrets));
            assert_eq!(found.is_some(), has_failed, "{before} and then {after}");
        }
    }

    #[test]
    fn a_failure_that_is_known_hides_no_other_in_a_log() {
        let secrets = Redactor::of_a_cell();
        let mut known = Collector::new(&secrets);
        known.add_command("example.com/e2e/TestA/old_api", Some("gone".into()), 0.0, String::new());
        let same = "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/old_api (0.00s)\nFAIL\nFAIL\texample.com/e2e\t0.1s\n";
        for (text, expected) in [
            (same.to_owned(), None),
            (format!("{same}--- FAIL: TestB (0.00s)\n"), Some("TestB")),
            ("--- FAIL: kuttl (1.00s)\n    --- FAIL: kuttl/harness/scale (1.00s)\n".to_owned(), Some("scale")),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let (file, mut logs) = (dir.path().join("test.log"), Logs::default());
            std::fs::write(&file, &text).unwrap();
            logs.note_written(&file);
            assert_eq!(logs.failure_beyond(&known).map(|(_, test)| test).as_deref(), expected, "{text}");
        }
    }
}
