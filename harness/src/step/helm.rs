//! `helm`: installs, upgrades, rolls back or uninstalls a chart.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubematrix_core::diagnostic::{SETTINGS_LIMIT, Source};
use kubematrix_core::object::{self, text};
use kubematrix_core::release::{Manifest, manifest};
use kubematrix_core::scenario::verbs;
use kubematrix_core::yaml::{self, Node};
use serde_json::Value;
use tokio::process::Command;
use tokio::time::Instant;

use super::{Call, Cell, Failure, Halt, Outcome, command, outcome_of, release, served, values};
use crate::release::chart;
use crate::tools::helm::{self, Deed, Helm, Order, Record, Trouble, arguments};

/// How long an overloaded server gets to recover before Helm is run again.
const RECOVERY: Duration = Duration::from_secs(2);

/// How long Helm may need to start and, once it has given up, to end.
const LAST_WORDS: Duration = Duration::from_secs(6);

/// One step, with the values that its options have now.
struct Task<'a> {
    cell: &'a Cell<'a>,
    call: &'a Call<'a>,
    step: &'a verbs::Helm,
    helm: Helm,
    /// As the step names it.
    chart: PathBuf,
    is_local: bool,
    release: String,
    /// The step's `args`.
    more: Vec<String>,
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, step: &verbs::Helm) -> Result<Outcome, Halt> {
    let task = Task::new(cell, call, step).await?;
    let mut outcome = if step.uninstall {
        task.uninstall().await?
    } else if let Some(revision) = *cell.value(&step.rollback)? {
        let outcome = task.order(Deed::Rollback(revision), task.waiting()).await?;
        task.follow_up(outcome, &[]).await?
    } else {
        task.install().await?
    };
    outcome.output = format!("helm {}\n{}", task.helm.version, outcome.output);
    if !step.wait_served {
        cell.skip_settling();
    }
    Ok(outcome)
}

impl<'a> Task<'a> {
    async fn new(cell: &'a Cell<'a>, call: &'a Call<'a>, step: &'a verbs::Helm) -> Result<Self, Halt> {
        let named = cell.value(&step.helm)?;
        let is_local = !step.is_remote(&named);
        let chart = if is_local { cell.files().find(&named)? } else { PathBuf::from(named.read::<String>()?) };
        let release = Option::clone(&*cell.value(&step.release)?).unwrap_or_else(|| name_of(&chart));
        let helm = Helm::new(helm::program(&cell.context.store).await?, cell.shell.dir()).await?;
        Ok(Self { cell, call, step, helm, chart, is_local, release, more: cell.value(&step.args)?.to_vec() })
    }

    async fn install(&self) -> Result<Outcome, Halt> {
        let mut ready = self.chart.clone();
        if self.is_local && !chart::dependency_folders(&ready).is_empty() {
            ready = chart::with_fresh_dependencies(&self.helm, &ready).await.map_err(Halt::of_input)?;
        }
        let flags = self.chart_flags()?;
        let mut template = self.helm.aimed(&self.cell.shell, self.call.namespace)?;
        template.args(["template", &self.release]).arg(&ready).args(&flags).args(arguments::shaping(&self.more));
        template.args(["--include-crds".to_owned(), format!("--kube-version={}", self.cell.version())]);
        let rendered = self.finish(&mut template).await?;
        if rendered.refusal.is_some() && self.cell.is_borrowed() {
            // Without knowing what the chart makes, that could not be removed again.
            return Ok(rendered);
        }
        let objects = self.preview(&rendered.stdout).await?;
        let outcome = self.order(Deed::InstallOrUpgrade(&ready), [flags, self.waiting()].concat()).await?;
        for warning in chart::skipped_hooks(&self.chart, &outcome.output) {
            self.cell.warn(format!("{}: {}", warning.place(), warning.message));
        }
        self.follow_up(outcome, &objects).await
    }

    async fn uninstall(&self) -> Result<Outcome, Halt> {
        self.order(Deed::Uninstall, self.waiting()).await
    }

    async fn test(&self) -> Result<Outcome, Halt> {
        let outcome = self.order(Deed::Test, vec!["--logs".into()]).await?;
        // Helm finds no log for a test that is a Job or has been deleted, and says that in place of the tests' result.
        if outcome.refusal.as_ref().is_some_and(|refusal| refusal.contains("unable to get pod logs")) {
            return self.order(Deed::Test, Vec::new()).await;
        }
        Ok(outcome)
    }

    /// Looks at what an install, an upgrade or a rollback has left. `previewed` is what the chart rendered to offline.
    async fn follow_up(&self, mut outcome: Outcome, previewed: &[Value]) -> Result<Outcome, Halt> {
        let Self { cell, call, step, .. } = *self;
        let is_dry_run = arguments::is_dry_run(&self.more);
        let recorded = if is_dry_run { Vec::new() } else { self.recorded().await? };
        if let Some(refusal) = &outcome.refusal {
            if Trouble::in_refusal(refusal) != Some(Trouble::GaveUp) {
                return Ok(outcome);
            }
            let mut message = refusal.clone();
            for line in release::unready(&cell.api(), &recorded, self.namespace()).await {
                message += &format!("\nnot ready: {line}");
            }
            let failure = Failure { output: outcome.output.clone(), ..Failure::new(message) };
            return Err(call.timed_out(failure.saying(refusal)).into());
        }
        if is_dry_run {
            return Ok(outcome);
        }
        let is_empty = recorded.iter().all(Manifest::is_test) && previewed.iter().all(manifest::is_test_hook);
        let runs_tests = step.test && !recorded.is_empty();
        if is_empty && !runs_tests && (!self.is_local || chart::has_templates(&self.chart)?) {
            return Err(Failure::untried("the chart renders no object, so nothing was installed").into());
        }
        if step.wait_served {
            let crds = release::crds(&cell.api(), &self.release, previewed).await?;
            served::require(cell, &crds.iter().map(String::as_str).collect::<Vec<_>>(), &mut outcome).await?;
        }
        if outcome.refusal.is_none() {
            outcome.refusal = release::refused_pods(cell, &recorded, self.namespace(), step.wait).await?;
        }
        if outcome.refusal.is_some() || (call.expect.no_warnings && !outcome.warnings.is_empty()) {
            return Ok(outcome);
        }
        if step.wait {
            release::await_workloads(cell, call, &recorded, self.namespace()).await?;
        }
        if step.test && !recorded.iter().any(Manifest::is_test) {
            cell.warn(format!("step `{}`: the chart has no test, so `test: true` checks nothing", call.name));
        }
        if step.test && cell.is_simulated() {
            return Err(Halt::NeedsContainers("the chart was installed, but `helm test` runs Pods".into()));
        } else if step.test {
            outcome = self.test().await?.after(outcome);
        }
        Ok(outcome)
    }

    /// The objects and hooks in Helm's latest record of the release.
    async fn recorded(&self) -> Result<Vec<Manifest>, Halt> {
        let records = Record::secrets_of(&self.cell.api(), self.namespace(), &self.release).await;
        let records = records.map_err(|error| Halt::Broken(format!("Helm's records cannot be read: {error}")))?;
        let Some(latest) = records.last() else { return Ok(Vec::new()) };
        Ok(chart::recorded(&self.chart, &Record::in_secret(latest)?)?)
    }

    /// The release's namespace, which the step's `args` may name.
    fn namespace(&self) -> &str {
        arguments::namespace(&self.more).unwrap_or(self.call.namespace)
    }

    /// The step's own flags for Helm's waiting, and then its `args`.
    fn waiting(&self) -> Vec<OsString> {
        let wait = self.step.wait.then(|| "--wait".into());
        wait.into_iter().chain(self.more.iter().map(OsString::from)).collect()
    }

    /// The flags that `template` and `upgrade` share.
    fn chart_flags(&self) -> Result<Vec<OsString>, Halt> {
        let Self { cell, step, .. } = *self;
        let mut flags = values::flags(cell, &step.values(&cell.vars)?, None)?;
        for (path, value) in cell.value(&step.set)?.iter() {
            flags.push(values::setting(path, value)?);
        }
        if let Some(url) = &*cell.value(&step.repo)? {
            flags.push(format!("--repo={url}").into());
        }
        if let Some(version) = &*cell.value(&step.version)? {
            flags.push(format!("--version={version}").into());
        }
        Ok(flags)
    }

    /// Runs Helm, and again for as long as the server has no time for it.
    async fn order(&self, deed: Deed<'_>, flags: Vec<OsString>) -> Result<Outcome, Halt> {
        let mut poll = self.call.poll(RECOVERY);
        let mut is_retry = false;
        loop {
            // Ending a little early lets Helm say what it was waiting for.
            let time_left = self.call.deadline - Instant::now();
            let time_left = time_left - (time_left / 10).max(LAST_WORDS).min(time_left / 2);
            let timeout = OsString::from(format!("--timeout={}ms", time_left.as_millis()));
            let flags = [&[timeout], &flags[..]].concat();
            let order = Order { deed, release: &self.release, namespace: self.call.namespace, flags };
            let outcome = self.finish(&mut self.helm.command(&self.cell.shell, &order)?).await?;
            let refusal = outcome.refusal.as_deref().unwrap_or_default();
            match Trouble::in_refusal(refusal) {
                Some(Trouble::Overloaded) => is_retry = true,
                Some(Trouble::Pending) if is_retry => {
                    return Err(Halt::Broken(format!("the API server was overloaded in mid-release: {refusal}")));
                }
                _ => return Ok(outcome),
            }
            if !poll.again().await || Instant::now() >= self.call.deadline {
                return Err(Halt::Broken(format!("the API server is overloaded: {refusal}")));
            }
        }
    }

    async fn finish(&self, command: &mut Command) -> Result<Outcome, Halt> {
        command.current_dir(self.cell.scenario_dir());
        let finished = command::finish(self.cell, self.call, "helm", command).await?;
        Ok(outcome_of("helm", &finished, &finished.stderr))
    }

    /// Takes note of what the chart is about to write, and returns it.
    async fn preview(&self, rendered: &str) -> Result<Vec<Value>, Halt> {
        let cell = self.cell;
        let documents = yaml::parse(&Source::new("the rendered chart", rendered)).unwrap_or_default();
        let objects: Vec<Value> =
            kubematrix_core::manifest::open_lists(&documents).iter().flat_map(Node::to_json).collect();
        for object in &objects {
            let hook = text(&object["metadata"]["annotations"]["helm.sh/hook"]);
            let is_awaited = object::kind(object) == "Pod" || (object::kind(object) == "Job" && !cell.simulates_jobs());
            if cell.is_simulated() && is_awaited && (hook.contains("-install") || hook.contains("-upgrade")) {
                return Err(Halt::NeedsContainers(format!(
                    "helm waits for the chart's hook {}",
                    object::title(object)
                )));
            }
            cell.announce(object, self.call.namespace).await?;
        }
        Ok(objects)
    }
}

/// The name in Chart.yaml, or else that of the path.
fn name_of(chart: &Path) -> String {
    let documents = yaml::read_file(&chart.join("Chart.yaml"), SETTINGS_LIMIT).unwrap_or_default();
    if let Some(declared) = documents.first().and_then(|root| root.get("name")).and_then(Node::text) {
        return declared.into();
    }
    let file_name = chart.file_name().unwrap_or_default().to_string_lossy();
    file_name.split(['.', ':']).next().unwrap_or_default().into()
}
