//! `helm`: installs or upgrades a chart.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde_json::Value;
use tokio::process::Command;

use super::{Call, Cell, Halt, Outcome};
use crate::api::object::{self, text};
use crate::diagnostic::Source;
use crate::results::NodeKind;
use crate::scenario::verbs::Helm;
use crate::store::{Store, Tool};
use crate::yaml::{self, Node, Scalar};

/// The `helm` on PATH, or else one from a source.
pub async fn program(store: &Store) -> Result<PathBuf> {
    match which::which("helm") {
        Ok(path) => Ok(path),
        Err(_) => store.tool(Tool::Helm).await?.map_err(|why| anyhow!("helm is not on PATH, and {why}")),
    }
}

/// Keeps helm away from the user's repositories, plugins and cluster.
pub fn isolate(command: &mut Command, dir: &Path) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_")) {
        command.env_remove(name);
    }
    command.envs(["HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME"].map(|name| (name, dir.join(name))));
}

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, helm: &Helm) -> Result<Outcome, Halt> {
    let program = program(&cell.context.store).await?;
    let invoke = async |args: Vec<OsString>| {
        let mut command = cell.shell.client(&program, call.namespace)?;
        isolate(command.args(args).current_dir(&cell.variant.scenario.dir), cell.shell.dir());
        let finished = cell.finish(call, "helm", &mut command).await?;
        Ok::<_, Halt>(Outcome::of_command("helm", &finished, &finished.stderr))
    };
    let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
    let (release, chart) = arguments(cell, helm)?;
    let version = invoke(words(&["version", "--short"])).await?;
    let kubernetes = format!("--kube-version={}", cell.lease.access().version);

    let rendered =
        invoke([words(&["template", "--include-crds", &kubernetes]), chart.clone(), shaping(&helm.args)].concat())
            .await?;
    if rendered.refusal.is_some() && !cell.lease.abilities().disposable {
        // Without knowing what the chart makes, that could not be removed again.
        return Ok(rendered);
    }
    preview(cell, call, &rendered.stdout).await?;

    // Ending a little early lets helm say what it was waiting for.
    let time_left =
        || format!("--timeout={}ms", (call.deadline - tokio::time::Instant::now()).mul_f32(0.9).as_millis());
    let mut upgrade = [words(&["upgrade", "--install", &time_left()]), chart].concat();
    upgrade.extend(helm.wait.then(|| "--wait".into()).into_iter().chain(helm.args.iter().map(OsString::from)));
    let mut outcome = invoke(upgrade).await?;
    if helm.test && outcome.refusal.is_none() {
        outcome = invoke(words(&["test", &release, "--logs", &time_left()])).await?.after(outcome);
    }
    outcome.output = format!("helm {}{}", version.stdout, outcome.output);
    let gave_up =
        |refusal: &&String| refusal.contains("timed out waiting") || refusal.contains("context deadline exceeded");
    if let Some(refusal) = outcome.refusal.as_ref().filter(gave_up) {
        return Err(super::Failure { output: outcome.output.clone(), ..call.timed_out(refusal) }.into());
    }
    cell.settle().await?;
    Ok(outcome)
}

/// Those of the user's arguments that change what a chart renders to.
fn shaping(args: &[String]) -> Vec<OsString> {
    let (mut kept, mut args) = (Vec::new(), args.iter());
    while let Some(arg) = args.next() {
        let flag = arg.split('=').next().unwrap_or_default();
        let takes_value = flag.starts_with("--set") || ["-f", "--values", "-n", "--namespace"].contains(&flag);
        kept.extend((takes_value || flag == "--no-hooks").then(|| arg.into()));
        if takes_value && flag == arg {
            kept.extend(args.next().map(OsString::from));
        }
    }
    kept
}

/// The release's name, and the arguments that `template` and `upgrade` share.
fn arguments(cell: &Cell<'_>, helm: &Helm) -> Result<(String, Vec<OsString>), Halt> {
    let chart =
        if helm.is_remote() { PathBuf::from(helm.helm.read::<String>()?) } else { cell.files().find(&helm.helm)? };
    let declared = yaml::read_file(&chart.join("Chart.yaml"), crate::diagnostic::SETTINGS_LIMIT).ok();
    let declared = declared.and_then(|documents| Some(documents.first()?.get("name")?.text()?.to_owned()));
    let from_path =
        || chart.file_name().unwrap_or_default().to_string_lossy().split(['.', ':']).next().unwrap_or_default().into();
    let release = helm.release.clone().or(declared).unwrap_or_else(from_path);
    let mut args: Vec<OsString> = vec![release.clone().into(), chart.into()];
    args.extend(helm.repo.iter().map(|url| format!("--repo={url}").into()));
    args.extend(helm.version.iter().map(|version| format!("--version={version}").into()));
    for values in &helm.values {
        let file = match values.is_map() {
            true => cell.shell.write("values.json", values.to_json()?.to_string())?,
            false => cell.files().find(values)?,
        };
        args.push(super::apply::file_flag("--values", &file).into());
    }
    for (path, value) in &helm.set {
        // As with `--set`, the tag 1.20 stays "1.20".
        let value = match &value.kind {
            yaml::Kind::Scalar(spelt, Scalar::Float(_)) => Value::from(&**spelt),
            _ => value.to_json()?,
        };
        args.push(format!("--set-json={path}={value}").into());
    }
    Ok((release, args))
}

/// Takes note of what the chart is about to write.
async fn preview(cell: &Cell<'_>, call: &Call<'_>, rendered: &str) -> Result<(), Halt> {
    let documents = yaml::parse(&Source::new("the rendered chart", rendered)).unwrap_or_default();
    let never_ends = cell.lease.abilities().node == NodeKind::Simulated;
    for object in documents.iter().map(Node::to_json).filter_map(Result::ok) {
        let hook = text(&object["metadata"]["annotations"]["helm.sh/hook"]);
        let awaited = object::kind(&object) == "Pod" || (object::kind(&object) == "Job" && !cell.variant.simulate_jobs);
        if never_ends && awaited && (hook.contains("-install") || hook.contains("-upgrade")) {
            return Err(Halt::NeedsContainers(format!("helm waits for the chart's hook {}", object::title(&object))));
        }
        cell.secrets.learn_object(&object);
        cell.lease.claim(&object, call.namespace).await?;
    }
    Ok(())
}
