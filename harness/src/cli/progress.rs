//! The live display on stderr.

use std::collections::HashMap;
use std::time::Duration;

use console::{StyledObject, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kubematrix_core::redact::KNOWN;
use kubematrix_core::report::text;
use kubematrix_core::results::{CellResult, Status, StepResult};

use super::{complain, say};
use crate::runner::events::Event;

pub struct Progress {
    bars: MultiProgress,
    detail: Detail,
    running: HashMap<usize, ProgressBar>,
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
        Self { bars: bars.clone(), detail, running: HashMap::new(), finished: 0, total }
    }

    fn line(&self, text: &str) {
        self.bars.suspend(|| complain(text));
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

    fn step(&self, step: &StepResult) {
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
