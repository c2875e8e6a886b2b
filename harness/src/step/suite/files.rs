//! Finds what a suite has written, and the reports among that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::scenario::patterns;
use kubematrix_core::suite::{self, Collector, ToolCall};
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::logs::Logs;
use crate::step::Cell;
use crate::tools::intercept::Exchange;

const IN_REPORT_DIR: &str = "$REPORT_DIR/";
/// How many entries of the working directory are looked at.
const WALK_LIMIT: usize = 200_000;
/// What appears in these, or in a hidden folder, is other people's code or a test's input, and no report.
const NO_REPORTS: [&str; 6] = ["node_modules", "vendor", "site-packages", "mod", "testdata", "fixtures"];
const COVERAGE_FILES: [&str; 4] = [".coverage", "coverage.xml", "coverage.json", "coverage.lcov"];
const GO_COVERAGE: [&str; 3] = ["mode: set\n", "mode: count\n", "mode: atomic\n"];

/// When a file was last changed in any way.
type Stamp = (i64, i64);

fn stamp(data: &Metadata) -> Stamp {
    (data.ctime(), data.ctime_nsec())
}

/// The file that a path means after links are followed, or the path itself.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The files that a glob matches, or that lie in a folder that it matches.
fn matching(glob: &str, dir: &Path, report_dir: &Path) -> Result<Vec<PathBuf>, InputError> {
    let (base, pattern) = match glob.strip_prefix(IN_REPORT_DIR) {
        Some(pattern) => (report_dir, pattern),
        None => (dir, glob.trim_start_matches("./").trim_end_matches('/')),
    };
    let matcher = patterns::matcher(pattern)?;
    let mut files = Vec::new();
    for path in patterns::candidates(base, pattern)? {
        if path.ancestors().any(|part| matcher.is_match(part)) && base.join(&path).is_file() {
            files.push(real(&base.join(path)));
        }
    }
    Ok(files)
}

/// The reports that `junit` asks for.
pub struct NamedReports {
    glob: String,
    earlier: BTreeMap<PathBuf, Option<Stamp>>,
}

impl NamedReports {
    pub fn before(glob: String, dir: &Path, exchange: &Exchange) -> Result<Self, InputError> {
        let mut earlier = BTreeMap::new();
        for file in matching(&glob, dir, &exchange.report_dir())? {
            let changed = file.metadata().ok().as_ref().map(stamp);
            earlier.insert(file, changed);
        }
        Ok(Self { glob, earlier })
    }

    fn is_new(&self, file: &Path) -> bool {
        self.earlier.get(file) != Some(&file.metadata().ok().as_ref().map(stamp))
    }
}

/// A suite's working directory and its `$REPORT_DIR`.
pub struct Folder {
    pub dir: PathBuf,
    pub report_dir: PathBuf,
    started: Stamp,
    /// The files to keep.
    pub written: BTreeSet<PathBuf>,
    /// Those of them that are JUnit, less the reports of the tools that we met.
    reports: BTreeSet<PathBuf>,
    logs: Logs,
    has_named_report: bool,
}

impl Folder {
    pub fn before(cell: &Cell<'_>, dir: &Path, exchange: &Exchange) -> std::io::Result<Self> {
        // Files are stamped by a coarser clock than the one that we can read.
        let started = stamp(&tempfile::tempfile_in(exchange.dir())?.metadata()?);
        let mut folder = Self {
            dir: real(dir),
            report_dir: real(&exchange.report_dir()),
            started,
            written: BTreeSet::new(),
            reports: BTreeSet::new(),
            logs: Logs::default(),
            has_named_report: false,
        };
        if cell.suites.turn.is_alone() {
            for entry in folder.entries(cell).take(WALK_LIMIT).flatten() {
                if entry.file_type().is_file() && folder.may_hold_reports(entry.path()) {
                    folder.logs.note_earlier(entry.path());
                }
            }
        }
        Ok(folder)
    }

    /// All that is in the working directory and may be the suite's.
    fn entries(&self, cell: &Cell<'_>) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<> {
        let run_dir = cell.shell.dir().parent().unwrap_or(cell.shell.dir());
        let not_the_suites =
            [real(&cell.suites.out), real(run_dir), real(&std::env::temp_dir()), self.dir.join(".git")];
        let walk = WalkDir::new(&self.dir).into_iter();
        walk.filter_entry(move |it| it.depth() == 0 || !not_the_suites.iter().any(|other| other == it.path()))
    }

    fn is_new(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|data| stamp(&data) >= self.started)
    }

    fn new_files_in(&self, top: &Path) -> Vec<PathBuf> {
        let files = WalkDir::new(top).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.map(|entry| real(entry.path())).filter(|file| self.is_new(file)).collect()
    }

    /// Finds out, once the suite has ended, what it wrote.
    pub fn look(
        &mut self,
        cell: &mut Cell<'_>,
        calls: &[ToolCall],
        named: Option<&NamedReports>,
        collect: &[String],
    ) -> Result<(), InputError> {
        for file in self.new_files_in(&self.report_dir) {
            let kind = kind_of(&file);
            let is_unreadable_xml = kind == Kind::Unknown && file.extension().is_some_and(|ending| ending == "xml");
            if named.is_none() && (kind == Kind::Junit || is_unreadable_xml) {
                self.reports.insert(file.clone());
            }
            self.logs.note_written(&file);
            self.written.insert(file);
        }
        let mut is_shared = cell.suites.turn.is_alone() && self.look_in_dir(cell, named.is_none());
        if let Some(named) = named {
            let mut files = matching(&named.glob, &self.dir, &self.report_dir)?;
            files.retain(|file| named.is_new(file));
            self.has_named_report = !files.is_empty();
            self.reports.extend(files.clone());
            self.written.extend(files);
        }
        for glob in collect {
            let mut files = matching(glob, &self.dir, &self.report_dir)?;
            files.retain(|file| self.is_new(file));
            if files.is_empty() {
                cell.warn(format!("the suite wrote nothing that matches `{glob}`, which `collect` names"));
            }
            self.written.extend(files);
            is_shared |= !glob.starts_with(IN_REPORT_DIR);
        }
        for own in calls.iter().flat_map(|call| &call.own_files) {
            // These have been read with their calls.
            self.reports.remove(&real(own));
            // A tool's folder for its output may be the whole project.
            if !self.dir.starts_with(real(own)) {
                self.written.extend(self.new_files_in(own));
            }
        }
        if is_shared || self.written.iter().any(|file| !file.starts_with(&self.report_dir)) {
            cell.suites.turn.note_needed();
        }
        Ok(())
    }

    /// Returns whether anything may have changed in the working directory.
    fn look_in_dir(&mut self, cell: &Cell<'_>, reads_junit: bool) -> bool {
        let mut entries = self.entries(cell);
        let mut has_changed = false;
        for entry in entries.by_ref().take(WALK_LIMIT).flatten() {
            if !self.is_new(entry.path()) {
                continue;
            }
            has_changed = true;
            if !entry.file_type().is_file() || !self.may_hold_reports(entry.path()) {
                continue;
            }
            let kind = kind_of(entry.path());
            if kind == Kind::Junit && reads_junit {
                self.reports.insert(entry.path().into());
            }
            self.logs.note_written(entry.path());
            if kind == Kind::Junit || kind == Kind::Coverage {
                self.written.insert(entry.into_path());
            }
        }
        has_changed || entries.next().is_some()
    }

    fn may_hold_reports(&self, file: &Path) -> bool {
        let folders = file.strip_prefix(&self.dir).ok().and_then(Path::parent).unwrap_or(file);
        let mut names = folders.iter().map(|name| name.to_string_lossy());
        !names.any(|name| name.starts_with('.') || NO_REPORTS.contains(&&*name))
    }

    /// Why a suite cannot pass, if a log that it wrote shows a failed test that is not among those collected.
    pub fn logged_failure(&self, known: &Collector<'_>) -> Option<String> {
        let (log, test) = self.logs.failure_beyond(known)?;
        Some(format!("{}, which the suite wrote, shows that {test} failed", self.name_of(log)))
    }

    fn name_of(&self, file: &Path) -> String {
        shown(file.strip_prefix(&self.report_dir).unwrap_or(file))
    }

    /// Returns whether there is any report, or has to be one.
    pub fn read_reports(&self, named: Option<&NamedReports>, into: &mut Collector<'_>) -> bool {
        if let Some(named) = named.filter(|_| !self.has_named_report) {
            into.fault(match named.earlier.keys().next() {
                Some(old) => format!("the suite wrote no report: {} is left from an earlier run", shown(old)),
                None => format!("the suite wrote no report that matches `{}`", named.glob),
            });
        }
        for report in &self.reports {
            suite::read_junit(report, &self.name_of(report), into);
        }
        named.is_some() || !self.reports.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Junit,
    Coverage,
    OtherXml,
    Unknown,
}

/// Goes by how a file begins, since a report may have any name.
fn kind_of(path: &Path) -> Kind {
    static ROOT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\x{FEFF}?\s*(?:(?s:<!--.*?-->|<[?!].*?>)\s*)*<(\w+)").expect("it is valid"));
    if path.file_name().is_some_and(|name| COVERAGE_FILES.iter().any(|known| name == *known)) {
        return Kind::Coverage;
    }
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    match ROOT.captures(&start) {
        Some(root) if root[1].starts_with("testsuite") => Kind::Junit,
        Some(_) => Kind::OtherXml,
        None if GO_COVERAGE.iter().any(|first_line| start.starts_with(first_line)) => Kind::Coverage,
        None => Kind::Unknown,
    }
}
