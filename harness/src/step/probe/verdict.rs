//! Placing a probe's outages among the steps, and judging them.

use jiff::Timestamp;
use kubematrix_core::probe::Gap;
use kubematrix_core::report::text::some_of;
use kubematrix_core::results::{Outage, ProbeResult};
use kubematrix_core::text::head_and_tail;

use super::Probes;
use crate::step::{Belated, Cell, Failure};

const OUTAGES_SHOWN: usize = 10;
const MESSAGE_LIMIT: usize = 300;

pub struct Begun {
    name: String,
    at: Timestamp,
    /// Its place among the cell's results, where a `check` has one for each phase too.
    index: usize,
}

impl Probes {
    pub fn step_begins(&mut self, name: &str) {
        self.steps.push(Begun { name: name.into(), at: Timestamp::now(), index: 0 });
    }

    pub fn step_is_stored_at(&mut self, index: usize) {
        if let Some(step) = self.steps.last_mut() {
            step.index = index;
        }
    }

    fn step_at(&self, at: Timestamp) -> &Begun {
        self.steps.iter().rfind(|step| step.at <= at).unwrap_or(&self.steps[0])
    }
}

impl Cell<'_> {
    fn message_of(&self, gap: &Gap) -> String {
        // A cut before the redaction could leave half a secret.
        let message = self.secrets.redact(&gap.message);
        head_and_tail(&message, MESSAGE_LIMIT).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Sums up a probe that has been stopped, or fails it.
    pub(super) fn judge_probe(&mut self, index: usize) -> Result<String, Failure> {
        self.probes.all[index].last_step = Some(self.probes.steps.len() - 1);
        let probe = &self.probes.all[index];
        let (history, target) = (probe.reporter.history(), &probe.target);
        if let Some(first) = history.excused().first() {
            let (count, step) = (history.excused().len(), &self.probes.step_at(*first).name);
            let why = "the cluster's own proxy had not followed its Pods";
            self.caveat(&format!(
                "{count} failed requests to {target}, from the step `{step}` on, do not count: {why}"
            ));
        }
        let (mut lines, mut said) = (Vec::new(), Vec::new());
        for gap in history.beyond(probe.max_outage) {
            let (seconds, step) = (gap.length().as_secs_f64(), &self.probes.step_at(gap.since).name);
            lines.push(format!("for {seconds:.1}s during the step `{step}`: {}", self.message_of(gap)));
            said.push(gap.message.clone());
        }
        let allowed = humantime::format_duration(probe.max_outage);
        if lines.is_empty() {
            let (count, downtime) = (history.gaps.len(), history.downtime());
            if downtime > probe.max_outage {
                let seconds = downtime.as_secs_f64();
                self.warn(format!(
                    "{target} had {count} outages within `maxOutage: {allowed}`, but {seconds:.1}s in all"
                ));
            }
            return Ok(format!("{target} was asked {} times; outages: {count}", history.requests));
        }
        let outages = some_of(lines, OUTAGES_SHOWN, "\nand ");
        let mut message = format!("with `maxOutage: {allowed}`, {target} was down {outages}");
        if history.open_gap().is_some() {
            message += "; it was still down when the probe ended";
        }
        Err(Failure { said, ..Failure::new(message) })
    }

    /// Judges those that no `stop` has. The first failure counts.
    pub(in crate::step) fn judge_probes(&mut self) -> Result<(), Belated> {
        let mut judged = Ok(());
        for index in 0..self.probes.all.len() {
            if self.probes.all[index].last_step.is_some() {
                continue;
            }
            if let Err(failure) = self.judge_probe(index) {
                judged = judged.and(Err(Belated::Failed(self.probes.all[index].name.clone(), failure.into())));
            }
        }
        judged
    }

    /// Stops those that still run in a cell that has failed. What they saw is stored, and changes no verdict.
    pub(in crate::step) async fn close_probes(&mut self) {
        for probe in &self.probes.all {
            let _ = probe.stop().await;
        }
        let _ = self.judge_probes();
        self.probes.is_closed = true;
    }

    pub fn probe_results(&self) -> Vec<ProbeResult> {
        let Probes { all, steps, .. } = &self.probes;
        let mut results = Vec::new();
        for probe in all {
            let history = probe.reporter.history();
            let mut outages = Vec::new();
            for gap in &history.gaps {
                let step = self.probes.step_at(gap.since);
                outages.push(Outage {
                    step: step.index,
                    offset: gap.since.duration_since(step.at).as_secs_f64(),
                    seconds: gap.length().as_secs_f64(),
                    message: self.message_of(gap),
                });
            }
            results.push(ProbeResult {
                name: self.secrets.redact(&probe.name),
                target: self.secrets.redact(&probe.target),
                first_step: steps[probe.first_step].index,
                last_step: steps[probe.last_step.unwrap_or(probe.first_step)].index,
                requests: history.requests,
                max_outage: probe.max_outage.as_secs_f64(),
                outages,
            });
        }
        results
    }
}
