//! Reads JUnit XML as tools write it, an element at a time.

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use quick_xml::encoding::DecodingReader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::collect::{Case, Collector, Tally, append};
use crate::results::Status;

const DEPTH_LIMIT: usize = 100;
/// Ginkgo reports these as cases, though they are no tests.
const GINKGO_NODES: [&str; 7] = [
    "[BeforeSuite]",
    "[AfterSuite]",
    "[SynchronizedBeforeSuite]",
    "[SynchronizedAfterSuite]",
    "[ReportBeforeSuite]",
    "[ReportAfterSuite]",
    "[DeferCleanup (Suite)]",
];
/// In a spec's timeline, under `--flake-attempts`.
const GINKGO_RETRY: &str = "Attempt #1 Failed.  Retrying";
const GINKGO_FAILED: &str = "[FAILED] ";

/// What an open element is, and so where its text goes.
enum Open {
    Group(Group),
    Case,
    Message,
    Output,
    Other,
}

/// A `testsuite` or `testsuites`.
#[derive(Default)]
struct Group {
    name: String,
    seconds: f64,
    /// What it says of itself, to be held against its cases.
    tests: Option<usize>,
    skipped: usize,
    has_failed: bool,
    /// Ginkgo has only listed the specs, and calls them passed.
    is_dry_run: bool,
    before: Tally,
}

struct Junit<'a, 'b> {
    into: &'a mut Collector<'b>,
    /// What stands before each name in place of the report's own class.
    class: Option<&'a str>,
    open: Vec<Open>,
    case: Option<Case>,
    /// The open case is part of a suite's setting up or taking down.
    is_scaffold: bool,
    /// The text of the open `failure`, `error` or `skipped`.
    details: String,
    has_root: bool,
    found: Tally,
}

/// `name` is the report's in faults. The cases before a fault are kept.
pub fn read_file(path: &Path, name: &str, into: &mut Collector<'_>) {
    if let Some(file) = into.open(path, name) {
        read(name, file, None, into);
    }
}

/// Reads Ginkgo's report, with the specs as subtests of the Go test that ran them.
pub(super) fn read_specs(path: &Path, test: &str, into: &mut Collector<'_>) {
    let name = format!("Ginkgo's report of {test}");
    if let Some(file) = into.open(path, &name) {
        read(&name, file, Some(test), into);
    }
}

pub(super) fn read(name: &str, xml: impl BufRead, class: Option<&str>, into: &mut Collector<'_>) {
    let mut junit = Junit {
        into,
        class,
        open: Vec::new(),
        case: None,
        is_scaffold: false,
        details: String::new(),
        has_root: false,
        found: Tally::default(),
    };
    let mut line = 1;
    if let Err(why) = junit.read_all(xml, &mut line) {
        into.fault(format!("{name}:{line}: the report cannot be read: {why}"));
    }
}

/// The library finds UTF-16 by itself, but has to be told of any other encoding before it decodes a byte.
fn decoded<R: BufRead>(mut xml: R) -> Result<DecodingReader<R>> {
    let declared = match Reader::from_reader(xml.fill_buf()?).read_event() {
        Ok(Event::Decl(declaration)) => declaration.encoder(),
        _ => None,
    };
    let mut decoder = DecodingReader::new(xml);
    if let Some(encoding) = declared {
        decoder.set_encoding(encoding.output_encoding());
    }
    Ok(decoder)
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Result<String> {
    let Some(found) = element.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(found.normalized_value(XmlVersion::Implicit1_0)?.into_owned())
}

fn resolved(reference: &BytesRef<'_>) -> Result<String> {
    if reference.is_char_ref() {
        // Tools write such a reference for any byte that a test printed.
        return Ok(reference.resolve_char_ref().ok().flatten().unwrap_or(char::REPLACEMENT_CHARACTER).into());
    }
    let name = String::from_utf8_lossy(reference);
    Ok(resolve_xml_entity(&name).with_context(|| format!("it uses the entity `&{name};`"))?.into())
}

fn status_of(word: &str) -> Result<Status> {
    Ok(match word.to_lowercase().as_str() {
        "" | "pass" | "passed" | "success" | "successful" | "succeeded" | "ok" | "run" | "completed" => Status::Passed,
        "skip" | "skipped" | "pending" | "disabled" | "ignored" | "notrun" | "untested" => Status::Skipped,
        "fail" | "failed" | "failure" | "error" | "errored" | "broken" => Status::Failed,
        "aborted" | "interrupted" | "panicked" | "timedout" | "timeout" => Status::Failed,
        "flaky" => Status::Flaky,
        _ => bail!("a case has the status `{word}`, which is not known to be a pass"),
    })
}

impl Group {
    fn of(element: &BytesStart<'_>, before: Tally) -> Result<Self> {
        let count = |name: &str| attribute(element, name).ok()?.trim().parse::<usize>().ok();
        let mut group = Self { name: attribute(element, "name")?, before, ..Self::default() };
        group.seconds = attribute(element, "time")?.parse().unwrap_or_default();
        group.has_failed = count("failures").max(count("errors")) > Some(0);
        // pytest counts subtests, for which it writes no case.
        if group.name != "pytest" {
            group.tests = count("tests");
            group.skipped = count("skipped").max(count("disabled")).unwrap_or_default();
        }
        Ok(group)
    }

    fn check_counts(&self, found: Tally) -> Result<()> {
        let Tally { all, ran, failed } = found.since(self.before);
        let passed = ran - failed;
        ensure!(failed > 0 || !self.has_failed, "it counts a failure, but none of its cases has one");
        if let Some(tests) = self.tests {
            ensure!((passed..=all).contains(&tests), "it counts {tests} tests, but has {all}");
        }
        let skipped = self.skipped;
        ensure!(skipped <= all - passed, "it counts {skipped} as skipped, but {passed} of its {all} cases passed");
        Ok(())
    }
}

impl Junit<'_, '_> {
    fn read_all(&mut self, xml: impl BufRead, line: &mut usize) -> Result<()> {
        let mut reader = Reader::from_reader(decoded(xml)?);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let mut buffer = Vec::new();
        loop {
            match reader.read_event_into(&mut buffer)? {
                Event::Start(element) => {
                    // The reader would decode the attributes once more, as the declaration says.
                    let content = String::from_utf8_lossy(&element);
                    self.start(&BytesStart::from_content(content, element.name().as_ref().len()))?;
                }
                Event::End(_) => self.end()?,
                Event::Text(text) => self.text(&String::from_utf8_lossy(&text)),
                Event::CData(text) => self.text(&String::from_utf8_lossy(&text)),
                Event::GeneralRef(reference) => self.text(&resolved(&reference)?),
                Event::DocType(declared) => {
                    ensure!(!declared.contains(&b'['), "it declares entities, which are not allowed");
                }
                Event::Eof => break,
                _ => {}
            }
            *line += String::from_utf8_lossy(&buffer).matches('\n').count();
            buffer.clear();
        }
        ensure!(self.has_root, "it is empty");
        ensure!(self.open.is_empty(), "it is cut short");
        Ok(())
    }

    /// The open groups, the innermost first.
    fn groups(&mut self) -> impl Iterator<Item = &mut Group> {
        self.open.iter_mut().rev().filter_map(|open| match open {
            Open::Group(group) => Some(group),
            _ => None,
        })
    }

    fn start(&mut self, element: &BytesStart<'_>) -> Result<()> {
        ensure!(self.open.len() < DEPTH_LIMIT, "its elements are nested more than {DEPTH_LIMIT} deep");
        let name = element.local_name();
        let open = match (name.as_ref(), &mut self.case) {
            (b"testsuites" | b"testsuite", None) => {
                self.has_root = true;
                Open::Group(Group::of(element, self.found)?)
            }
            (other, _) if self.open.is_empty() => bail!("<{}> is not JUnit", String::from_utf8_lossy(other)),
            (b"testcase", None) => {
                self.case = Some(self.case_of(element)?);
                Open::Case
            }
            (kind @ (b"failure" | b"error" | b"property"), None) => {
                let property = (attribute(element, "name")?, attribute(element, "value")?);
                let group = self.groups().next().context("it has no suite")?;
                match (kind, property.0.as_str(), property.1.as_str()) {
                    (b"failure" | b"error", ..) | (_, "SuiteSucceeded", "false") => group.has_failed = true,
                    (_, "DryRun", "true") => group.is_dry_run = true,
                    _ => {}
                }
                Open::Other
            }
            (kind @ (b"failure" | b"error" | b"skipped"), Some(case)) => {
                if case.status != Status::Failed {
                    case.status = if kind == b"skipped" { Status::Skipped } else { Status::Failed };
                }
                append(&mut case.message, &(attribute(element, "message")? + "\n"));
                Open::Message
            }
            (b"flakyFailure" | b"flakyError", Some(case)) if case.status == Status::Passed => {
                case.status = Status::Flaky;
                Open::Other
            }
            (b"system-out" | b"system-err", Some(_)) => Open::Output,
            _ => Open::Other,
        };
        self.open.push(open);
        Ok(())
    }

    fn case_of(&mut self, element: &BytesStart<'_>) -> Result<Case> {
        let name = attribute(element, "name")?;
        ensure!(!name.is_empty(), "a case has no name, as when the tool is stopped in the middle of a test");
        let class = self.class.map_or_else(|| attribute(element, "classname"), |class| Ok(class.into()))?;
        let mut case = Case { status: status_of(&attribute(element, "status")?)?, ..Case::default() };
        case.seconds = attribute(element, "time")?.parse().unwrap_or_default();
        self.is_scaffold = GINKGO_NODES.iter().any(|node| name.starts_with(node));

        let groups: Vec<&mut Group> = self.groups().collect();
        if groups.iter().any(|group| group.is_dry_run) {
            case.status = Status::Skipped;
        }
        let is_a_step = name == "setup" || name.starts_with("step ");
        match &groups[..] {
            // KUTTL's report by step has a group for each test, within that of the test's folder.
            [test, folder, _] if is_a_step && test.name == class => {
                case.name = format!("{}/{}", super::names::last_part(&folder.name), test.name);
                case.seconds = test.seconds;
            }
            [group, ..] if class.is_empty() => {
                case.group.clone_from(&group.name);
                case.name = name;
            }
            _ => case.name = format!("{class}/{name}"),
        }
        Ok(case)
    }

    fn text(&mut self, text: &str) {
        match (self.open.last(), &mut self.case) {
            (Some(Open::Message), _) => append(&mut self.details, text),
            (Some(Open::Output), Some(case)) => append(&mut case.output, text),
            _ => {}
        }
    }

    fn end(&mut self) -> Result<()> {
        match (self.open.pop(), self.case.take()) {
            (Some(Open::Group(group)), _) => group.check_counts(self.found)?,
            (Some(Open::Case), Some(mut case)) => {
                self.found.count(case.status);
                if case.status == Status::Passed && case.output.contains(GINKGO_RETRY) {
                    case.status = Status::Flaky;
                }
                if case.status == Status::Failed || !self.is_scaffold {
                    self.into.add(Case { message: case.message.trim_start().into(), ..case });
                }
            }
            (Some(Open::Message), Some(mut case)) => {
                let details = std::mem::take(&mut self.details);
                // Ginkgo's details begin with the message again.
                let rest = details.strip_prefix(GINKGO_FAILED).and_then(|rest| rest.strip_prefix(&case.message));
                let details = rest.unwrap_or(&details);
                if !case.message.contains(details.trim()) {
                    append(&mut case.message, &format!("{details}\n"));
                }
                self.case = Some(case);
            }
            (_, case) => self.case = case,
        }
        Ok(())
    }
}
