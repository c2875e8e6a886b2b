//! `logs`: what a program or a Pod has printed.

use std::num::NonZeroU32;

use jiff::Timestamp;
use kubematrix_core::object;
use kubematrix_core::scenario::verbs::Logs;
use kubematrix_core::scenario::{Selector, Target, Text};

use super::pods::{self, Part};
use super::start::Positions;
use super::{Call, Cell, Failure, Halt, Outcome, failure_of};
use crate::poll::millis;

/// How far every log had got when a step began.
#[derive(Clone)]
pub struct Mark {
    pub at: Timestamp,
    pub programs: Positions,
}

pub struct Log {
    pub text: String,
    /// False if part of it was too long to keep, or went with an earlier run of a container.
    whole: bool,
}

/// The log of a `start` step or of a target's Pods, or why there is none yet.
pub async fn read(
    cell: &Cell<'_>,
    of: &str,
    selector: &Selector,
    container: Option<&str>,
    namespace: &str,
    since: Option<&Mark>,
) -> Result<Log, Failure> {
    if let Some((text, whole)) = cell.programs.log(of, since.map(|mark| &mark.programs)) {
        return Ok(Log { text, whole });
    }
    let api = cell.api();
    let query = Target::try_from(of.to_owned()).map_err(Failure::untried)?.query(selector, namespace);
    let query = query.map_err(|error| Failure::untried(error.to_string()))?;
    let part = since.map_or(Part::All, |mark| Part::Since(mark.at));
    let mut texts = Vec::new();
    for pod in pods::behind(&api, &query).await.map_err(failure_of)? {
        let before = texts.len();
        for status in pods::containers(&pod).filter(|status| container.is_none_or(|name| status["name"] == name)) {
            texts.push(pods::log(&api, &pod, status, part).await.map_err(failure_of)?);
        }
        if texts.len() == before {
            return Err(Failure::new(format!(
                "{} has not started {}",
                object::title(&pod),
                container.unwrap_or("a container")
            )));
        }
    }
    if texts.is_empty() {
        return Err(Failure::absent(format!("{query} has no Pod")));
    }
    Ok(Log { whole: texts.iter().all(|(_, whole)| *whole), text: texts.into_iter().map(|(text, _)| text).collect() })
}

/// What a log must lack, from a `logs` step until a later one has ended.
pub struct Ban {
    /// The name of the `logs` step.
    step: String,
    of: String,
    selector: Selector,
    container: Option<String>,
    namespace: String,
    since: Option<Mark>,
    texts: Vec<Text>,
    /// None is the last step.
    until: Option<String>,
    has_seen_text: bool,
}

impl Ban {
    async fn read(&self, cell: &Cell<'_>) -> Result<Log, Failure> {
        read(cell, &self.of, &self.selector, self.container.as_deref(), &self.namespace, self.since.as_ref()).await
    }

    fn check(&mut self, log: &Log) -> Result<(), Failure> {
        self.has_seen_text |= !log.text.trim().is_empty();
        for unwanted in &self.texts {
            if let Some(line) = unwanted.line_in(&log.text) {
                let failure = Failure::new(format!("the log of {} has {unwanted}: {line}", self.of)).saying(&line);
                return Err(Failure { output: log.text.clone(), ..failure });
            }
        }
        Ok(())
    }

    fn gap(&self) -> String {
        let why = "it is too long to keep, or its container has restarted";
        format!("`lacks` cannot be checked, since part of the log of {} is gone: {why}", self.of)
    }

    /// Pods come and go in later steps, and then what was read of them has to do.
    async fn look_again(&mut self, cell: &Cell<'_>) -> Result<(), Failure> {
        let Ok(log) = self.read(cell).await else { return Ok(()) };
        self.check(&log)?;
        if log.whole {
            return Ok(());
        }
        if cell.programs.names().any(|name| name == self.of) {
            return Err(Failure::untried(self.gap()));
        }
        cell.warn(format!("step `{}`: later on, {}", self.step, self.gap()));
        Ok(())
    }

    fn lift(self, cell: &Cell<'_>) {
        if !self.has_seen_text {
            let advice = "wait for a line of it with `contains`";
            cell.warn(format!("step `{}`: `lacks` saw only an empty log of {}; {advice}", self.step, self.of));
        }
    }
}

impl Cell<'_> {
    /// Reads the logs again after a step, and lifts the bans that end with it. An error has the name of the `logs` step
    /// whose ban was broken.
    pub async fn check_bans(&mut self, ended: &str) -> Result<(), (String, Failure)> {
        for mut ban in std::mem::take(&mut self.bans) {
            if let Err(failure) = ban.look_again(self).await {
                return Err((ban.step, failure));
            }
            if ban.until.as_deref() == Some(ended) {
                ban.lift(self);
            } else {
                self.bans.push(ban);
            }
        }
        Ok(())
    }

    /// Lifts the bans that last until the last step has ended.
    pub fn lift_bans(&mut self) {
        for ban in std::mem::take(&mut self.bans) {
            ban.lift(self);
        }
    }
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, logs: &Logs) -> Result<Outcome, Halt> {
    let since = match &*cell.value(&logs.since)? {
        Some(step) => Some(cell.mark_of(step).ok_or_else(|| Failure::untried(format!("no step `{step}` has begun")))?),
        None => None,
    };
    let mut ban = Ban {
        step: call.name.into(),
        of: cell.value(&logs.logs)?.to_string(),
        selector: Selector::clone(&*cell.value(&logs.selector)?),
        container: Option::clone(&*cell.value(&logs.container)?),
        namespace: call.namespace.into(),
        since: since.cloned(),
        texts: cell.value(&logs.lacks)?.iter().map(Text::without_line_end).collect(),
        until: Option::clone(&*cell.value(&logs.until)?),
        has_seen_text: false,
    };
    let contains = cell.value(&logs.contains)?;
    let count = cell.value(&logs.count)?.map_or(1, NonZeroU32::get) as usize;
    let mut poll = call.poll(millis(150));
    tracing::debug!("waiting for the log of {}", ban.of);
    let text = loop {
        let state = match ban.read(cell).await {
            Err(failure) => failure,
            Ok(log) => {
                ban.check(&log)?;
                if !log.whole && !ban.texts.is_empty() {
                    return Err(Failure { output: log.text, ..Failure::untried(ban.gap()) }.into());
                }
                match shortfall(&log.text, &contains, count) {
                    Some(how) => Failure { output: log.text, ..Failure::new(format!("the log of {} {how}", ban.of)) },
                    None => break log.text,
                }
            }
        };
        if !poll.again().await {
            tracing::debug!("the wait for the log of {} ended at its deadline", ban.of);
            return Err(call.timed_out(state).into());
        }
    };
    tracing::debug!("the wait for the log of {} ended: it has all that was asked for", ban.of);
    if !ban.texts.is_empty() {
        cell.bans.push(ban);
    }
    Ok(Outcome::said(text))
}

/// How a log falls short of having each text `count` times, if it does.
fn shortfall(log: &str, contains: &[Text], count: usize) -> Option<String> {
    for wanted in contains {
        match wanted.count_in_log(log) {
            0 => return Some(format!("does not have {wanted}")),
            found if found < count => return Some(format!("has {wanted} {found} of {count} times")),
            _ => {}
        }
    }
    None
}
