//! The live display on stderr.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use console::{StyledObject, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kubematrix_core::redact::KNOWN;
use kubematrix_core::report::text;
use kubematrix_core::results::{CellResult, Status, StepResult};

use super::{complain, say};
use crate::runner::events::Event;

/// How long a log, where no bar can be drawn, goes without a line.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct Progress {
    bars: MultiProgress,
    detail: Detail,
    running: BTreeMap<usize, ProgressBar>,
    last_line: Instant,
    finished: usize,
    total: usize,
}

/// What gets a line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Cells,
    Steps,
    /// Also why a step failed, since the summary that says so will be long in coming.
    Failures,
}

fn coloured(status: Status) -> StyledObject<String> {
    let word = style(format!("{status:>13}")).for_stderr();
    match status {
        Status::Passed => word.green(),
        Status::Failed | Status::Error => word.red().bold(),
        Status::Flaky | Status::KnownFailure | Status::Unavailable => word.yellow(),
        Status::Skipped => word.dim(),
    }
}

impl Progress {
    pub fn new(bars: &MultiProgress, detail: Detail, total: usize) -> Self {
        Self { bars: bars.clone(), detail, running: BTreeMap::new(), last_line: Instant::now(), finished: 0, total }
    }

    fn line(&mut self, text: &str) {
        self.bars.suspend(|| complain(text));
        self.last_line = Instant::now();
    }

    /// When to call [`Self::break_silence`], unless an event comes first.
    pub fn silent_until(&self) -> Instant {
        self.last_line + LONGEST_SILENCE
    }

    /// Says what the bars would, if they cannot be drawn.
    pub fn break_silence(&mut self) {
        for bar in self.running.values().filter(|bar| bar.is_hidden()) {
            let step = text::one_line(&bar.message());
            complain(&format!("{:>13} {}: {step} ({}s)", "still running", bar.prefix(), bar.elapsed().as_secs()));
        }
        self.last_line = Instant::now();
    }

    /// `cells` are the results so far, by their index in the plan.
    pub fn show(&mut self, event: &Event, cells: &[CellResult]) {
        let title = |cell: usize| format!("{} on {}", cells[cell].title(), cells[cell].kubernetes);
        match event {
            Event::Notice(text) => self.line(&format!("note: {}", KNOWN.redact(text))),
            Event::Holding(text) => self.bars.suspend(|| say(text)),
            Event::Booting(spec) => self.line(&format!("{:>13} {} on {}", "booting", spec.version, spec.backend)),
            Event::CellStarted(cell) => {
                if self.detail >= Detail::Steps {
                    self.line(&format!("{:>13} {}", "running", title(*cell)));
                }
                let look =
                    ProgressStyle::with_template("{elapsed:>13} {prefix}: {wide_msg}").expect("the template is valid");
                let bar = self.bars.add(ProgressBar::new_spinner().with_style(look).with_prefix(title(*cell)));
                if !bar.is_hidden() {
                    bar.enable_steady_tick(Duration::from_millis(500));
                }
                self.running.insert(*cell, bar);
            }
            Event::StepStarted(cell, name) => {
                if let Some(bar) = self.running.get(cell) {
                    bar.set_message(name.clone());
                }
            }
            Event::StepFinished(step) if self.detail >= Detail::Steps => self.step(step),
            Event::StepFinished(..) => {}
            Event::CellFinished { cell, result, last } => {
                if let Some(bar) = self.running.remove(cell) {
                    bar.finish_and_clear();
                }
                self.finished += usize::from(*last);
                let place = if *last { format!("{}/{}", self.finished, self.total) } else { "trying again".into() };
                let ended = match result.checks.last().filter(|_| !result.subject.is_empty()) {
                    Some(check) => format!("{:>13} {} {}", check.verdict.name(), result.kubernetes, result.title()),
                    None => format!("{} {}", coloured(result.status), title(*cell)),
                };
                self.line(&format!("{ended} ({:.1}s, {place})", result.seconds));
            }
        }
    }

    fn step(&mut self, step: &StepResult) {
        self.line(&format!("{}   {} ({:.1}s)", coloured(step.status), step.name, step.seconds));
        let mut details: Vec<String> = step.warnings.iter().map(|warning| format!("warning: {warning}")).collect();
        if self.detail == Detail::Failures || step.status == Status::Skipped {
            details.extend(step.message.lines().chain(step.diff.lines()).map(str::to_owned));
        }
        for detail in details {
            self.line(&format!("{:18}{}", "", text::clean(&detail)));
        }
    }
}
