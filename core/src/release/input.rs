//! Finds the manifests, kustomizations and charts at a path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::manifest::{self, Manifest, Origin};
use crate::diagnostic::{InputError, MANIFEST_LIMIT, Source, shown};
use crate::manifest::{documents, has_manifest_ending};
use crate::yaml::Node;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART: &str = "Chart.yaml";

#[derive(Clone)]
pub enum Input {
    File {
        path: PathBuf,
        manifests: Vec<Manifest>,
    },
    /// The path of the kustomization file.
    Kustomization(PathBuf),
    /// A folder or a packed chart.
    Chart(PathBuf),
}

#[derive(Default)]
pub struct Inputs {
    pub inputs: Vec<Input>,
    /// The files in folders that hold no Kubernetes object.
    pub skipped: Vec<PathBuf>,
}

/// What lies at or below a path, sorted into charts and the rest.
#[derive(Default)]
pub struct Below {
    /// Those inside another chart are not listed.
    pub charts: Vec<PathBuf>,
    /// The kustomizations, packed charts and files of objects that belong to none of those.
    pub others: Vec<PathBuf>,
}

/// What a folder holds, with each chart and kustomization as one entry.
enum Entry {
    Package(Input),
    File(PathBuf),
    /// A link that leads nowhere, or in a circle.
    Dangling(PathBuf),
}

/// Reads a file or a folder. A path that gives nothing to check is an error.
pub fn read(path: &Path) -> Result<Inputs, InputError> {
    let read = match package(path).is_some() || path.is_dir() {
        true => found_in(path)?,
        false => {
            Inputs { inputs: file(&Source::read(path, MANIFEST_LIMIT)?)?.into_iter().collect(), skipped: Vec::new() }
        }
    };
    if read.inputs.is_empty() {
        return Err(InputError::new(format!("{} holds no Kubernetes object", shown(path))));
    }
    Ok(read)
}

/// What a folder holds, which may be nothing.
pub fn found_in(folder: &Path) -> Result<Inputs, InputError> {
    let mut read = Inputs::default();
    for entry in entries(folder, |_| false)? {
        match entry {
            Entry::Package(package) => read.inputs.push(package),
            Entry::File(path) if has_manifest_ending(&path) => {
                let source = Source::read(&path, MANIFEST_LIMIT)?;
                let parsed = documents(&source)?;
                match parsed.iter().any(is_typed) {
                    true => read.inputs.extend(of_documents(&source, &parsed)?),
                    false => read.skipped.push(path),
                }
            }
            Entry::Dangling(link) if has_manifest_ending(&link) => read.skipped.push(link),
            Entry::File(_) | Entry::Dangling(_) => {}
        }
    }
    Ok(read)
}

pub fn below(path: &Path) -> Result<Below, InputError> {
    let mut below = Below::default();
    if !path.is_dir() {
        return Ok(below);
    }
    let mut kustomized: Vec<PathBuf> = Vec::new();
    // A kustomization's folder may hold charts.
    for entry in entries(path, |package| matches!(package, Input::Kustomization(_)))? {
        match entry {
            Entry::Package(Input::Chart(chart)) => below.charts.push(chart.components().collect()),
            Entry::Package(Input::Kustomization(file)) => {
                let folder = file.parent().unwrap_or(path).to_owned();
                kustomized.push(folder.clone());
                below.others.push(folder);
            }
            Entry::File(file)
                if !kustomized.iter().any(|folder| file.starts_with(folder)) && may_hold_objects(&file) =>
            {
                below.others.push(file);
            }
            _ => {}
        }
    }
    Ok(below)
}

/// None if it holds no object.
pub fn file(source: &Arc<Source>) -> Result<Option<Input>, InputError> {
    of_documents(source, &documents(source)?)
}

fn of_documents(source: &Source, documents: &[Node]) -> Result<Option<Input>, InputError> {
    let mut manifests = Vec::new();
    for (body, node) in manifest::objects(documents)? {
        manifest::refuse_template(&body, &node)?;
        manifests.push(Manifest { body, origin: Origin::Document(node) });
    }
    Ok((!manifests.is_empty()).then(|| Input::File { path: source.path.clone(), manifests }))
}

fn is_typed(document: &Node) -> bool {
    document.get("apiVersion").is_some() || document.get("kind").is_some()
}

/// A file that cannot be read may well.
fn may_hold_objects(file: &Path) -> bool {
    if !has_manifest_ending(file) {
        return package(file).is_some();
    }
    match Source::read(file, MANIFEST_LIMIT).and_then(|source| documents(&source)) {
        Ok(documents) => documents.iter().any(is_typed),
        Err(_) => true,
    }
}

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// A chart or a kustomization, named by its folder or by its own file.
pub fn package(path: &Path) -> Option<Input> {
    let name = if path.is_file() { path.file_name()?.to_string_lossy() } else { "".into() };
    if KUSTOMIZATIONS.contains(&&*name) {
        Some(Input::Kustomization(path.into()))
    } else if name == CHART {
        Some(Input::Chart(path.with_file_name(".").components().collect()))
    } else if name.ends_with(".tgz") || path.join(CHART).is_file() {
        Some(Input::Chart(path.into()))
    } else {
        kustomization_in(path).map(Input::Kustomization)
    }
}

/// All that is not hidden, in order. `looks_inside` says whether a package's folder is walked too.
fn entries(folder: &Path, looks_inside: impl Fn(&Input) -> bool) -> Result<Vec<Entry>, InputError> {
    let mut entries = Vec::new();
    if let Some(package) = package(folder) {
        let goes_on = looks_inside(&package);
        entries.push(Entry::Package(package));
        if !goes_on {
            return Ok(entries);
        }
    }
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    while let Some(found) = walk.next() {
        let found = match found {
            Ok(found) => found,
            Err(error) => {
                entries.push(dangling(&error, folder)?);
                continue;
            }
        };
        let path = found.path().strip_prefix(".").unwrap_or(found.path());
        if !found.file_type().is_dir() {
            entries.push(Entry::File(path.into()));
        } else if let Some(package) = package(path) {
            if !looks_inside(&package) {
                walk.skip_current_dir();
            }
            entries.push(Entry::Package(package));
        }
    }
    Ok(entries)
}

fn dangling(error: &walkdir::Error, folder: &Path) -> Result<Entry, InputError> {
    let path = error.path().unwrap_or(folder);
    let leads_nowhere = path.is_symlink() && !path.exists();
    if leads_nowhere || error.loop_ancestor().is_some() {
        return Ok(Entry::Dangling(path.into()));
    }
    Err(InputError::new(format!("cannot read {}: {error}", shown(folder))))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::release::{Field, FindingType};

    const CLEAN: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: é\ndata:\n  a: |\n    b\n";

    fn read_bytes(content: impl AsRef<[u8]>) -> Result<Vec<Manifest>, String> {
        let folder = tempfile::Builder::new().prefix("my manifests ").tempdir().unwrap();
        fs::write(folder.path().join("a b.yml"), content).unwrap();
        fs::write(folder.path().join("values.yaml"), "replicas: 1").unwrap();
        for (link, target) in [("gone.yaml", "nowhere"), ("result", "nowhere"), ("circle", ".")] {
            std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
        }
        assert!(below(folder.path()).unwrap().charts.is_empty());
        let read = read(folder.path()).map_err(|error| error.to_string())?;
        assert_eq!(read.skipped, ["gone.yaml", "values.yaml"].map(|name| folder.path().join(name)));
        let [Input::File { manifests, .. }] = &read.inputs[..] else { panic!("one file was expected") };
        Ok(manifests.clone())
    }

    fn line_of_name(manifest: &Manifest) -> u32 {
        manifest.finding(FindingType::Rejected, Some(Field::parse("metadata.name")), "").line
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_the_clean_one() {
        let clean = &read_bytes(CLEAN).unwrap()[0];
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [windows.into_bytes(), utf16, format!("{CLEAN}---\n# nothing\n---\n").into_bytes()] {
            let [read] = &read_bytes(content).unwrap()[..] else { panic!("one object was expected") };
            assert_eq!((&read.body, line_of_name(read)), (&clean.body, 4));
        }
    }

    #[test]
    fn lists_and_streams_of_json_are_opened_and_keep_their_lines() {
        let typed =
            "{\"apiVersion\": \"v1\", \"kind\": \"SecretList\", \"items\": [\n\t{\"metadata\": {\"name\": \"a\"}}]}\n";
        let nested = format!("{{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{typed}]}}");
        let read = read_bytes(format!("{typed}{nested}")).unwrap();
        let seen: Vec<_> = read.iter().map(|each| (crate::object::title(&each.body), line_of_name(each))).collect();
        assert_eq!(seen, [("Secret/a".into(), 2), ("Secret/a".into(), 4)]);
    }

    #[test]
    fn a_template_and_a_broken_object_are_named_with_their_line() {
        let pod = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec:\n  template:\n    image: ";
        for (content, expected) in [
            (CLEAN.replace('é', "{{ .Values.name }}"), "has not been rendered"),
            (CLEAN.replace('é', "app-{{ name }}"), "b.yml:4: this value still holds a placeholder"),
            (format!("{{{{- if .Values.on }}}}\n{CLEAN}{{{{- end }}}}"), "has not been rendered"),
            (format!("{pod}'{{{{ .Values.image }}}}'"), "b.yml:6: this value still holds a placeholder"),
            (format!("{CLEAN}---\nkind: Pod"), "b.yml:9: this is not a Kubernetes object: it has no `apiVersion`"),
            ("# only a comment".into(), "holds no Kubernetes object"),
        ] {
            let error = read_bytes(&content).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
        assert!(read_bytes(CLEAN.replace("    b", "    {{ .Values.kept }}")).is_ok());
    }
}
