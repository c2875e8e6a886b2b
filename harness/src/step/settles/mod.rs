//! `settles`: a program stops writing, by the audit log.

mod cause;
mod tally;

use std::time::Duration;

use jiff::Timestamp;
use kubematrix_core::scenario::verbs::Settles;
use tokio::time::{Instant, sleep};

use self::tally::Tally;
use super::identity::Identity;
use super::{Call, Cell, Failure, Halt, Outcome};
use crate::api::segment;
use crate::poll::millis;

const PAUSE: Duration = Duration::from_millis(200);
/// When the last step has ended, what looks like a loop must go on for this long and this many writes to be one.
const LOOP_TRIAL: Duration = Duration::from_secs(3);
const LOOP_WRITES: usize = 3;
const OBJECTS_SHOWN: usize = 3;

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, settles: &Settles) -> Result<Outcome, Halt> {
    let who = cell.value(&settles.settles)?;
    let Some(log) = cell.audit_log() else {
        return Err(Failure::untried("`settles` cannot be checked: the audit log is not ours").into());
    };
    let (identity, mut cursor) = match (cell.identities.get(&*who), Settles::account_in(&who)) {
        (Some(program), _) if cell.programs.is_running(&who) => (program.identity.clone(), program.since),
        (_, Some(account)) => (Identity::Account(format!("{}:{account}", call.namespace)), cell.started),
        _ if cell.programs.is_running(&who) => {
            let why = "the cluster's `token-auth-file` is not ours, so give it a `serviceAccount`";
            return Err(Failure::untried(format!("the requests of `{who}` cannot be told from others: {why}")).into());
        }
        _ => return Err(Failure::untried(format!("`{who}` is not running")).into()),
    };
    let mut tally = Tally::new(identity);
    cursor.read(&log, |request| tally.add(request))?;
    tally.count_afresh();
    let mut quiet_since = Instant::now();
    let mut poll = call.poll(PAUSE);
    loop {
        let (now, writes) = (Instant::now(), tally.signs_of_writing);
        let had_spoken = tally.has_spoken;
        cursor.read(&log, |request| tally.add(request))?;
        // The silence of a program that has not come up yet means nothing.
        if tally.signs_of_writing > writes || !had_spoken {
            quiet_since = Instant::now();
        } else if now - quiet_since >= settles.quiet() {
            let quiet = humantime::format_duration(settles.quiet());
            return Ok(Outcome::said(format!("{who} wrote nothing for {quiet}")));
        }
        if !poll.again().await {
            break;
        }
    }
    if !tally.has_spoken {
        return Err(never_heard(cell, call, &who).await);
    }
    if let Some(program) = cell.identities.get_mut(&*who) {
        program.has_failed_to_settle = true;
    }
    let mut lines = Vec::new();
    for written in tally.busiest().into_iter().take(OBJECTS_SHOWN) {
        lines.push(cause::describe(&cell.api(), written).await);
    }
    let quiet = humantime::format_duration(settles.quiet());
    let failure = match lines.is_empty() {
        true => Failure::untried(format!("{who} made its first request too late to be quiet for {quiet}")),
        false => Failure::new(format!("{who} was never quiet for {quiet}: it {}", lines.join("\nand it "))),
    };
    Err(call.timed_out(Failure { said: lines, ..failure }).into())
}

async fn never_heard(cell: &Cell<'_>, call: &Call<'_>, who: &str) -> Halt {
    let Some(account) = Settles::account_in(who).filter(|_| !cell.programs.is_running(who)) else {
        return Failure::untried(format!("{who} has made no request at all; does it use $KUBECONFIG?")).into();
    };
    if cell.is_simulated() {
        let pods = cell.api().list(&format!("/api/v1/namespaces/{}/pods", segment(call.namespace))).await;
        if pods.unwrap_or_default().iter().any(|pod| pod["spec"]["serviceAccountName"] == *account) {
            return Halt::NeedsContainers(format!("`settles` is about {who}, whose Pods do not run"));
        }
    }
    Failure::untried(format!("{who} of the namespace {} has made no request at all", call.namespace)).into()
}

impl Cell<'_> {
    /// Warns of each started program that keeps writing one object now.
    pub(super) async fn warn_of_loops(&self) -> std::io::Result<()> {
        let Some(log) = self.audit_log() else { return Ok(()) };
        for (name, program) in &self.identities {
            if program.has_failed_to_settle || !self.programs.is_running(name) {
                continue;
            }
            let (mut tally, mut cursor) = (Tally::new(program.identity.clone()), program.since);
            cursor.read(&log, |request| tally.add(request))?;
            let Some((key, patience)) = tally.suspect(Timestamp::now()) else { continue };
            tally.count_afresh();
            let (began, mut last_written, mut count) = (Instant::now(), Instant::now(), 0);
            while last_written.elapsed() < patience && (began.elapsed() < LOOP_TRIAL || count < LOOP_WRITES) {
                sleep(millis(100)).await;
                cursor.read(&log, |request| tally.add(request))?;
                let now = tally.of(&key).map_or(0, |written| written.count());
                if now > count {
                    (last_written, count) = (Instant::now(), now);
                }
            }
            if let Some(written) = tally.of(&key).filter(|_| last_written.elapsed() < patience) {
                let (seconds, what) = (began.elapsed().as_secs(), cause::describe(&self.api(), written).await);
                self.warn(format!("`{name}` does not settle: in the {seconds}s after the last step it {what}"));
            }
        }
        Ok(())
    }
}
