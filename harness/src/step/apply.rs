//! `apply`: that version's real kubectl writes the manifests.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Call, Cell, Failure, Halt, Outcome};
use crate::api::object;
use crate::catalog;
use crate::scenario::Manifests;
use crate::scenario::verbs::{Apply, Mode};
use crate::version::Version;
use crate::yaml::Node;

/// A file for kubectl, and the objects in it as far as they could be read.
struct Input {
    path: PathBuf,
    objects: Vec<Value>,
}

impl Mode {
    pub fn kubectl_args(self) -> &'static [&'static str] {
        match self {
            Self::Client => &["apply"],
            Self::Server => &["apply", "--server-side"],
            Self::Create => &["create"],
            Self::Replace => &["replace"],
        }
    }
}

impl Input {
    fn crds(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().filter(|each| object::kind(each) == "CustomResourceDefinition").map(object::name)
    }
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, apply: &Apply) -> Result<Outcome, Halt> {
    let access = cell.lease.access();
    let kubectl = match apply.kubectl.map(|skew| skew.from(access.version.minor)) {
        Some(other) if call.expect.no_warnings && warns(access.version.minor) && !warns(other.minor) => {
            return Err(
                Failure::new(format!("`noWarnings` cannot be checked: kubectl {other} shows no warnings")).into()
            );
        }
        Some(other) => cell.context.kubectl(other).await?,
        None => access.kubectl,
    };
    let sources = match apply.kustomize {
        true => vec![Manifests::File(kustomize(cell, call, &kubectl, &apply.apply).await?)],
        false => cell.files().manifests(&apply.apply)?,
    };
    let inputs = sources.iter().map(|source| input(cell, source, apply.template)).collect::<Result<Vec<_>, _>>()?;
    let mut outcome = Outcome::default();
    // One kubectl cannot write a CRD and then an object of it, so the files after a CRD get another.
    for (number, batch) in
        inputs.split_inclusive(|input| apply.wait_served && input.crds().next().is_some()).enumerate()
    {
        if number > 0 {
            cell.prepare(call.step).await?;
        }
        let mut command = cell.shell.client(&kubectl, call.namespace)?;
        command.current_dir(&cell.variant.scenario.dir).args(apply.mode.kubectl_args());
        command.args((!apply.validate).then_some("--validate=false"));
        let mut files = Vec::new();
        for input in batch {
            let path = input.path.strip_prefix(&cell.variant.scenario.dir).unwrap_or(&input.path);
            command.arg(file_flag("--filename", path));
            files.push(path.to_string_lossy().into_owned());
            for object in &input.objects {
                cell.secrets.learn_object(object);
                cell.lease.claim(object, call.namespace).await?;
            }
        }
        let finished = cell.finish(call, "kubectl", &mut command).await?;
        outcome = Outcome { files, ..Outcome::of_command("kubectl", &finished, &finished.stderr) }.after(outcome);
        if let Some(refusal) =
            outcome.refusal.as_ref().filter(|refusal| refusal.starts_with("Unable to connect to the server"))
        {
            return Err(Halt::Broken(format!("kubectl: {refusal}")));
        }
        if apply.wait_served {
            let ours = |(name, _): &(String, String)| batch.iter().flat_map(Input::crds).any(|crd| crd == name);
            let stuck = cell.settle().await?.into_iter().find(ours);
            outcome.refusal =
                outcome.refusal.or(stuck.map(|(name, why)| format!("the CRD {name} is not served: {why}")));
        }
        if outcome.refusal.is_some() {
            break;
        }
    }
    cell.in_a_hurry = !apply.wait_served;
    Ok(outcome)
}

fn warns(minor: u32) -> bool {
    catalog::behaviour().warns.contains(Version { minor, patch: 0 })
}

/// kubectl and helm read the value of such a flag as a line of CSV.
pub fn file_flag(flag: &str, path: &Path) -> String {
    format!("{flag}=\"{}\"", path.to_string_lossy().replace('"', "\"\""))
}

fn input(cell: &Cell<'_>, source: &Manifests, template: bool) -> Result<Input, Halt> {
    let objects = cell.files().objects(source, template.then_some(&cell.vars));
    let objects = objects.and_then(|nodes| nodes.iter().map(Node::to_json).collect::<Result<Vec<_>, _>>());
    let name = match source {
        // kubectl gets the file itself, and has the last word on whether it can be read.
        Manifests::File(path) if !template => {
            return Ok(Input { path: path.clone(), objects: objects.unwrap_or_default() });
        }
        Manifests::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        Manifests::Inline(node) => format!("line-{}", node.span.line),
    };
    let objects = objects?;
    let content = match &objects[..] {
        [only] => only.clone(),
        _ => json!({"apiVersion": "v1", "kind": "List", "items": objects}),
    };
    Ok(Input { path: cell.shell.write(&format!("{name}.json"), content.to_string())?, objects })
}

/// Renders a kustomization with the kustomize that is built into this kubectl.
async fn kustomize(cell: &Cell<'_>, call: &Call<'_>, kubectl: &Path, folder: &Node) -> Result<PathBuf, Halt> {
    let mut command = cell.shell.client(kubectl, call.namespace)?;
    let finished =
        cell.finish(call, "kubectl kustomize", command.arg("kustomize").arg(cell.files().find(folder)?)).await?;
    if !finished.succeeded() {
        return Err(Halt::Refused(Outcome::of_command("kubectl kustomize", &finished, &finished.stderr).into()));
    } else if !finished.stdout.is_whole() {
        return Err(Halt::Broken("the kustomization renders to more than 8 MiB".into()));
    }
    Ok(cell.shell.write("kustomized.yaml", finished.stdout.text())?)
}
