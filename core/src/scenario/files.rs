//! The files that steps name.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::Deserialize;

use super::{CommandLine, Late, Vars, commands, folders};
use crate::diagnostic::{InputError, MANIFEST_LIMIT, SETTINGS_LIMIT, Source, shown};
use crate::manifest;
use crate::yaml::{Node, Parsed};

/// Files up to this size stay parsed, since each is read again for every cell.
const KEPT_LIMIT: usize = 64 << 10;

/// When a file was last changed, and its length. `prepare` or a step may write it again after it has been read.
type Stamp = Option<(i64, i64, u64)>;

/// Finds and reads files from a scenario's folder.
pub struct Files {
    dir: PathBuf,
    root: PathBuf,
    parsed: Mutex<HashMap<PathBuf, (Stamp, Parsed)>>,
    checked: Mutex<HashMap<PathBuf, Checked>>,
    /// The files and folders that are part of what the scenario says.
    content: Mutex<BTreeSet<PathBuf>>,
    /// Working directories, and the other files that commands name.
    surroundings: Mutex<BTreeSet<PathBuf>>,
}

/// One file of manifests, or one object that stands in the step.
pub enum Manifests {
    File(PathBuf),
    Inline(Node),
}

/// What there is to say of manifests that can be read.
#[derive(Clone)]
pub(super) struct Checked {
    pub is_empty: bool,
    pub warning: Option<InputError>,
}

fn names_in(dir: &Path) -> Vec<PathBuf> {
    let mut names: Vec<PathBuf> =
        dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name().into()).collect();
    names.sort();
    names
}

impl Files {
    pub(super) fn new(dir: &Path, root: &Path) -> Self {
        Self {
            dir: dir.into(),
            root: root.into(),
            parsed: Mutex::default(),
            checked: Mutex::default(),
            content: Mutex::default(),
            surroundings: Mutex::default(),
        }
    }

    /// A path that must exist, and whose content is part of the scenario.
    pub fn find(&self, node: &Node) -> Result<PathBuf, InputError> {
        self.locate(node).inspect(|path| _ = self.content.lock().insert(path.clone()))
    }

    /// A command's working directory.
    pub fn find_folder(&self, node: &Node) -> Result<PathBuf, InputError> {
        self.locate(node).inspect(|path| _ = self.surroundings.lock().insert(path.clone()))
    }

    /// From the scenario's folder, or else from that of the included file that names it. A path that a variable gave may
    /// also start from the folder of matrix.toml, where the variable may have been set.
    fn locate(&self, node: &Node) -> Result<PathBuf, InputError> {
        let written = PathBuf::from(node.read::<String>()?);
        let path = self.dir.join(&written);
        let beside = node.span.source.path.parent().map(|dir| dir.join(&written));
        let from_root = node.span.text().contains("${").then(|| self.root.join(&written));
        match [Some(path.clone()), beside, from_root].into_iter().flatten().find(|path| path.exists()) {
            // Messages are easier to read without `..`.
            Some(found) if written.starts_with("..") => Ok(found.canonicalize().unwrap_or(found)),
            Some(found) => Ok(found),
            None => {
                let siblings = names_in(path.parent().unwrap_or(&self.dir));
                let siblings = siblings.iter().map(|name| written.with_file_name(name).display().to_string());
                let error = node.span.error(format!("{} does not exist", shown(&path)));
                Err(error.suggest(&written.to_string_lossy(), siblings))
            }
        }
    }

    /// Notes the files that a command names. Returns its text, with that of the scripts among them.
    pub(super) fn note_command(&self, line: &Late<CommandLine>, dir: Option<&Path>) -> String {
        let mut text = commands::text(line);
        for file in commands::files(&text, dir.unwrap_or(&self.dir), &self.dir, &self.root) {
            let has_script_ending = file.extension().is_some_and(|ending| ending == "sh" || ending == "py");
            let source = Source::read(&file, SETTINGS_LIMIT).ok();
            if let Some(script) = source.filter(|source| has_script_ending || source.text.starts_with("#!")) {
                text += &script.text;
                self.content.lock().insert(file);
            } else if !matches!(line.known(), Some(CommandLine::Shell(_))) {
                // Shell text also names the files that it writes, which must not start a watched run again.
                self.surroundings.lock().insert(file);
            }
        }
        text
    }

    /// The scenario's folder, and every path that has been asked for.
    pub fn in_use(&self) -> Vec<PathBuf> {
        self.content.lock().iter().chain(&*self.surroundings.lock()).chain([&self.dir]).cloned().collect()
    }

    pub(crate) fn content(&self) -> BTreeSet<PathBuf> {
        self.content.lock().clone()
    }

    /// What a value such as that of `apply` names, with each folder replaced by its manifests.
    pub fn manifests(&self, value: &Node, recursive: Option<bool>) -> Result<Vec<Manifests>, InputError> {
        let mut all = Vec::new();
        for item in value.items() {
            if item.is_map() {
                all.push(Manifests::Inline(item.clone()));
                continue;
            }
            let path = self.locate(item)?;
            let files = match path.is_dir() {
                true => folders::manifests(&path, recursive).map_err(|error| error.or_at(&item.span))?,
                false => vec![path.clone()],
            };
            if files.is_empty() {
                return Err(item.span.error(format!("{} holds no .yaml, .yml or .json file", shown(&path))));
            }
            self.content.lock().extend(files.clone());
            self.surroundings.lock().insert(path);
            all.extend(files.into_iter().map(Manifests::File));
        }
        if all.is_empty() { Err(value.span.error("the list is empty")) } else { Ok(all) }
    }

    fn kept(&self, path: &Path, read: impl Fn() -> Result<Parsed, InputError>) -> Result<Parsed, InputError> {
        let stamp = path.metadata().ok().map(|data| (data.ctime(), data.ctime_nsec(), data.len()));
        if let Some((_, parsed)) = self.parsed.lock().get(path).filter(|(kept, _)| *kept == stamp) {
            return Ok(parsed.clone());
        }
        let parsed = read()?;
        if parsed.documents.first().is_some_and(|first| first.span.source.text.len() <= KEPT_LIMIT) {
            self.parsed.lock().insert(path.into(), (stamp, parsed.clone()));
        }
        Ok(parsed)
    }

    /// The objects, with `List`s opened and, given `vars`, the variables in files expanded.
    fn read(&self, manifests: &Manifests, vars: Option<&Vars>) -> Result<Parsed, InputError> {
        let mut parsed = match manifests {
            Manifests::Inline(node) => {
                manifest::refuse_merged_objects(node).map_err(|error| error.help("is a `-` missing?"))?;
                Parsed { documents: vec![node.clone()], dropped_tag: None }
            }
            Manifests::File(path) => self.kept(path, || manifest::parse(&Source::read(path, MANIFEST_LIMIT)?))?,
        };
        if let (Manifests::File(_), Some(vars)) = (manifests, vars) {
            for document in &mut parsed.documents {
                *document = vars.expand(document)?;
            }
        }
        parsed.documents = manifest::open_lists(&parsed.documents);
        for object in &parsed.documents {
            for key in ["apiVersion", "kind"] {
                let value = object.get(key).ok_or_else(|| object.span.error(format!("the object has no `{key}`")))?;
                value.read::<Late<String>>()?;
            }
            object.check_json()?;
        }
        Ok(parsed)
    }

    /// The objects as kubectl would read them.
    pub fn objects(&self, manifests: &Manifests, vars: Option<&Vars>) -> Result<Vec<Node>, InputError> {
        self.read(manifests, vars).map(|parsed| parsed.documents)
    }

    /// Every object that a value such as that of `assert` names. No server sees these, so nothing in them may be dropped.
    pub fn all_objects(
        &self,
        value: &Node,
        recursive: Option<bool>,
        vars: Option<&Vars>,
    ) -> Result<Vec<Node>, InputError> {
        let mut objects = Vec::new();
        for manifests in self.manifests(value, recursive)? {
            objects
                .extend(self.read(&manifests, vars).and_then(Parsed::whole).map_err(|error| error.or_at(&value.span))?);
        }
        if objects.is_empty() { Err(no_object(value)) } else { Ok(objects) }
    }

    /// Like [`Self::objects`] but only for its faults, and a plain file only once.
    pub(super) fn check(&self, manifests: &Manifests, vars: Option<&Vars>) -> Result<Checked, InputError> {
        let plain = match manifests {
            Manifests::File(path) if vars.is_none() => Some(path),
            _ => None,
        };
        if let Some(checked) = plain.and_then(|path| self.checked.lock().get(path).cloned()) {
            return Ok(checked);
        }
        let Parsed { documents, dropped_tag } = self.read(manifests, vars)?;
        let warning = dropped_tag.or_else(|| documents.iter().find_map(Node::repeated_key));
        let checked = Checked { is_empty: documents.is_empty(), warning };
        self.checked.lock().extend(plain.map(|path| (path.clone(), checked.clone())));
        Ok(checked)
    }

    /// The steps in a file, which is a list of them or a map with `steps`.
    pub(super) fn steps(&self, named: &Node) -> Result<Vec<Node>, InputError> {
        #[derive(Deserialize)]
        struct Wrapped {
            steps: Vec<Node>,
        }
        let path = self.find(named)?;
        let read = || Ok(Parsed { documents: vec![super::only_document(&path)?], dropped_tag: None });
        let root = self.kept(&path, read).map_err(|error| error.or_at(&named.span))?.documents.remove(0);
        let steps =
            if root.is_map() { root.read_beside::<Wrapped>(&["description"])?.steps } else { root.items().into() };
        if steps.is_empty() { Err(root.span.error("the file has no steps")) } else { Ok(steps) }
    }
}

/// The error for a step whose files are all empty, or hold only comments.
pub fn no_object(value: &Node) -> InputError {
    let names: Vec<&str> = value.items().iter().filter_map(Node::text).collect();
    value.span.error(format!("{} holds no object", if names.is_empty() { "this".into() } else { names.join(", ") }))
}
