//! Builds a kustomization, and traces its objects back to the files that they came from.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use kubematrix_core::diagnostic::{InputError, MANIFEST_LIMIT, Source, shown};
use kubematrix_core::release::input::kustomization_in;
use kubematrix_core::release::{Manifest, Origin, manifest};
use kubematrix_core::version::{OLDEST_MINOR, Wanted};
use kubematrix_core::yaml::{self, Node};
use kubematrix_core::{catalog, object};
use tokio::process::Command;

use crate::host;
use crate::store::Store;
use crate::tools::kubectl::kustomizes;

/// Builds with `kustomize` on PATH, or else with a kubectl: of one of `versions` where that will do.
pub async fn build(file: &Path, store: &Store, versions: &[Wanted], scratch: &Path) -> Result<Vec<Manifest>> {
    let root = yaml::read_file(file, MANIFEST_LIMIT)?.into_iter().next();
    let root = root.ok_or_else(|| InputError::new(format!("{} is empty", shown(file))))?;
    let (program, verb) = match which::which("kustomize") {
        Ok(kustomize) => (kustomize, "build"),
        Err(_) => (kubectl(store, versions).await?, "kustomize"),
    };
    let out = tempfile::NamedTempFile::new_in(scratch)?;
    let mut command = Command::new(program);
    command.arg(verb).arg(std::path::absolute(file.with_file_name("."))?).arg("--output").arg(out.path());
    if let Err(error) = host::run(&mut command, scratch, Duration::from_secs(300)).await {
        return Err(InputError::new(format!("cannot build {}: {error}", shown(file))).into());
    }
    let built = Source::from_reader(file, out.reopen()?, MANIFEST_LIMIT)?;
    let mut originals = Originals::default();
    originals.follow(file);
    let objects = manifest::objects(&yaml::parse(&built)?)?;
    if objects.is_empty() {
        return Err(InputError::new(format!("{} holds no Kubernetes object", shown(file))).into());
    }
    let mut manifests = Vec::new();
    for (body, _) in objects {
        let original = originals.of(&body).unwrap_or(&root);
        manifests.push(Manifest { origin: Origin::Document(original.clone()), body });
    }
    Ok(manifests)
}

/// Its own folder, and whatever exists of what any text in a kustomization may name: bases, patches and the like.
pub fn named_paths(file: &Path) -> Vec<PathBuf> {
    let mut paths = vec![file.with_file_name(".")];
    for document in yaml::read_file(file, MANIFEST_LIMIT).unwrap_or_default() {
        // A generator writes a file as `key=path`.
        let texts = document.scalars().filter_map(Node::text).filter_map(|text| text.rsplit('=').next());
        let relative = texts.filter(|text| !text.is_empty() && Path::new(text).is_relative());
        paths.extend(relative.map(|text| file.with_file_name(text)));
    }
    paths.retain(|path| path.exists());
    paths
}

async fn kubectl(store: &Store, versions: &[Wanted]) -> Result<PathBuf> {
    let known = (OLDEST_MINOR..=catalog::newest_minor()).rev().map(Wanted::minor);
    for wanted in versions.iter().rev().copied().chain(known).filter(|wanted| kustomizes(wanted.minor)) {
        if let Some(located) = crate::store::Miss::tolerate(store.locate_kubectl(wanted, None).await)? {
            return store.kubectl(&located).await;
        }
    }
    let able = &catalog::behaviour().kubectl_kustomizes;
    Err(anyhow!("a kustomization needs `kustomize` on PATH, or a source with kubectl {able}"))
}

/// The objects in the local files that a kustomization lists, with their names, by kind.
#[derive(Default)]
struct Originals {
    by_kind: HashMap<String, Vec<(String, Node)>>,
    seen: HashSet<PathBuf>,
}

impl Originals {
    fn follow(&mut self, kustomization: &Path) {
        let documents = yaml::read_file(kustomization, MANIFEST_LIMIT).unwrap_or_default();
        let Some(root) = documents.first() else { return };
        for key in ["resources", "bases", "components"] {
            for entry in root.get(key).map(Node::items).unwrap_or_default() {
                let path = kustomization.with_file_name(entry.text().unwrap_or_default());
                if let Ok(path) = path.canonicalize() {
                    self.add(&path);
                }
            }
        }
    }

    fn add(&mut self, path: &Path) {
        if !self.seen.insert(path.into()) {
            return;
        }
        if let Some(nested) = kustomization_in(path) {
            return self.follow(&nested);
        }
        let documents = yaml::read_file(path, MANIFEST_LIMIT).unwrap_or_default();
        for (body, node) in manifest::objects(&documents).unwrap_or_default() {
            let same_kind = self.by_kind.entry(object::kind(&body).into()).or_default();
            same_kind.push((object::name(&body).into(), node));
        }
    }

    /// Building may have given the name a prefix and a suffix.
    fn of(&self, built: &serde_json::Value) -> Option<&Node> {
        let same_kind = self.by_kind.get(object::kind(built))?.iter();
        let alike = same_kind.filter(|(name, _)| object::name(built).contains(name));
        alike.max_by_key(|(name, _)| name.len()).map(|(_, node)| node)
    }
}
