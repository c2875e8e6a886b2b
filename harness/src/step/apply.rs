//! `apply`: that version's real kubectl writes the manifests.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kubematrix_core::diagnostic::{MANIFEST_LIMIT, Source};
use kubematrix_core::judge::is_overload;
use kubematrix_core::release::workload::namespace_of;
use kubematrix_core::scenario::verbs::{Apply, Mode};
use kubematrix_core::scenario::{Manifests, no_object};
use kubematrix_core::yaml::{self, Node};
use kubematrix_core::{crd, object};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::Instant;

use super::{Call, Cell, Failure, Halt, Outcome, command, outcome_of, served};
use crate::api::OVERLOAD_PAUSES;
use crate::host::Finished;
use crate::tools::file_flag;
use crate::tools::kubectl::{warns, write_args};

/// A file for kubectl, and the objects in it as far as they could be read.
struct Input {
    path: PathBuf,
    objects: Vec<Value>,
    /// It could be read, and has no object.
    is_empty: bool,
}

impl Input {
    fn crds(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().filter(|each| object::kind(each) == crd::KIND).map(object::name)
    }

    /// A file that could not be read may hold anything.
    fn has_only_crds(&self) -> bool {
        !self.objects.is_empty() && self.crds().count() == self.objects.len()
    }
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, apply: &Apply) -> Result<Outcome, Halt> {
    let other = apply.kubectl.map(|skew| skew.from(cell.version().minor));
    if let Some(other) = other.filter(|other| warns(cell.version().minor) && !warns(other.minor))
        && call.expect.no_warnings
    {
        return Err(
            Failure::untried(format!("`noWarnings` cannot be checked: kubectl {other} shows no warnings")).into()
        );
    }
    let kubectl = cell.kubectl(other).await?;
    let value = cell.value(&apply.apply)?;
    let sources = match apply.kustomize {
        true => vec![Manifests::File(kustomize(cell, call, &kubectl, &value).await?)],
        false => cell.files().manifests(&value, apply.recursive)?,
    };
    let inputs = sources.iter().map(|source| input(cell, source, apply.template)).collect::<Result<Vec<_>, _>>()?;
    // A file of comments among others is harmless, but some kubectls refuse it.
    let inputs: Vec<Input> = inputs.into_iter().filter(|input| !input.is_empty).collect();
    if inputs.is_empty() {
        return Err(no_object(&value).into());
    }
    for title in defined_twice(&inputs, call.namespace) {
        cell.warn(format!("step `{}`: {title} is defined twice, in different ways", call.name));
    }
    let mut outcome = Outcome::default();
    // One kubectl cannot write a CRD and then an object of it, so the files after a CRD get another.
    for (number, batch) in
        inputs.split_inclusive(|input| apply.wait_served && input.crds().next().is_some()).enumerate()
    {
        if number > 0 {
            cell.prepare(validating_kubectl(cell, apply), |_| batch.iter().all(Input::has_only_crds)).await?;
        }
        let mut command = cell.shell.client(&kubectl, call.namespace)?;
        command.current_dir(cell.scenario_dir()).args(write_args(apply.mode));
        command.args((!apply.validate).then_some("--validate=false"));
        let mut files = Vec::new();
        for input in batch {
            let path = input.path.strip_prefix(cell.scenario_dir()).unwrap_or(&input.path);
            command.arg(file_flag("--filename", path));
            files.push(path.to_string_lossy().into_owned());
            for object in &input.objects {
                cell.announce(object, call.namespace).await?;
            }
        }
        let finished = patiently(cell, call, apply.mode, &mut command).await?;
        outcome = Outcome { files, ..outcome_of("kubectl", &finished, &finished.stderr) }.after(outcome);
        if let Some(refusal) =
            outcome.refusal.as_ref().filter(|refusal| refusal.starts_with("Unable to connect to the server"))
        {
            return Err(Halt::Broken(format!("kubectl: {refusal}")));
        }
        if apply.wait_served {
            served::require(cell, &batch.iter().flat_map(Input::crds).collect::<Vec<_>>(), &mut outcome).await?;
        }
        if outcome.refusal.is_some() {
            break;
        }
    }
    if !apply.wait_served {
        cell.skip_settling();
    }
    Ok(outcome)
}

/// The objects that a later one of the same name would overwrite.
fn defined_twice(inputs: &[Input], namespace: &str) -> Vec<String> {
    let (mut earlier, mut titles) = (HashMap::new(), Vec::new());
    for body in inputs.iter().flat_map(|input| &input.objects).filter(|body| !object::name(body).is_empty()) {
        let key = (object::group_of(object::api_version(body)), object::title(body), namespace_of(body, namespace));
        if earlier.insert(key, body).is_some_and(|first| first != body) {
            titles.push(object::title(body));
        }
    }
    titles
}

/// Runs kubectl, and again while the server says that it is overloaded.
async fn patiently(cell: &Cell<'_>, call: &Call<'_>, mode: Mode, command: &mut Command) -> Result<Finished, Halt> {
    let mut finished = command::finish(cell, call, "kubectl", command).await?;
    let mut pauses = OVERLOAD_PAUSES.into_iter();
    while !finished.succeeded() && is_overload(&finished.stderr.text()) {
        let overloaded = Halt::Broken(format!("the API server is overloaded: {}", finished.stderr.last_lines(5)));
        // What the first try has created would refuse a second `create`.
        let Some(pause) = pauses.next().filter(|_| mode != Mode::Create) else { return Err(overloaded) };
        tracing::debug!("the API server is overloaded; waiting {pause:?} to apply again");
        tokio::time::sleep_until(call.deadline.min(Instant::now() + pause)).await;
        finished = command::finish(cell, call, "kubectl", command).await.map_err(|_| overloaded)?;
    }
    Ok(finished)
}

pub fn validating_kubectl(cell: &Cell<'_>, apply: &Apply) -> Option<u32> {
    let minor = cell.version().minor;
    apply.validate.then(|| apply.kubectl.map_or(minor, |skew| skew.from(minor).minor))
}

pub fn writes_only_crds(cell: &Cell<'_>, apply: &Apply) -> bool {
    let sources = cell.value(&apply.apply).ok().and_then(|value| cell.files().manifests(&value, apply.recursive).ok());
    let has_only_crds = |source| input(cell, source, apply.template).is_ok_and(|input| input.has_only_crds());
    !apply.kustomize && sources.as_ref().is_some_and(|sources| sources.iter().all(has_only_crds))
}

fn input(cell: &Cell<'_>, source: &Manifests, template: bool) -> Result<Input, Halt> {
    let objects = cell.files().objects(source, template.then_some(&cell.vars));
    let objects = objects.and_then(|nodes| nodes.iter().map(Node::to_json).collect::<Result<Vec<_>, _>>());
    let is_empty = objects.as_ref().is_ok_and(Vec::is_empty);
    let name = match source {
        // kubectl gets the file itself, and has the last word on whether it can be read.
        Manifests::File(path) if !template => {
            return Ok(Input { path: with_line_feeds(cell, path)?, objects: objects.unwrap_or_default(), is_empty });
        }
        Manifests::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        Manifests::Inline(node) => format!("line-{}", node.span.line),
    };
    let objects = objects?;
    let content = match &objects[..] {
        [only] => only.clone(),
        _ => json!({"apiVersion": "v1", "kind": "List", "items": objects}),
    };
    Ok(Input { path: cell.shell.write(&format!("{name}.json"), content.to_string())?, objects, is_empty })
}

/// The file, or a copy with other line ends: where CR alone ends the lines, kubectl reads only the first document.
fn with_line_feeds(cell: &Cell<'_>, path: &Path) -> Result<PathBuf, Halt> {
    let Ok(source) = Source::read(path, MANIFEST_LIMIT) else { return Ok(path.into()) };
    let Some(text) = yaml::with_line_feeds(&source.text) else { return Ok(path.into()) };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(cell.shell.write(&name, text)?)
}

/// Renders a kustomization with the kustomize that is built into this kubectl.
async fn kustomize(cell: &Cell<'_>, call: &Call<'_>, kubectl: &Path, folder: &Node) -> Result<PathBuf, Halt> {
    let mut command = cell.shell.client(kubectl, call.namespace)?;
    let finished = command::finish(
        cell,
        call,
        "kubectl kustomize",
        command.arg("kustomize").arg(cell.files().find_folder(folder)?),
    )
    .await?;
    if !finished.succeeded() {
        return Err(Halt::Refused(outcome_of("kubectl kustomize", &finished, &finished.stderr).into()));
    } else if !finished.stdout.is_whole() {
        return Err(Halt::Broken("the kustomization renders to more than 8 MiB".into()));
    }
    Ok(cell.shell.write("kustomized.yaml", finished.stdout.text())?)
}
