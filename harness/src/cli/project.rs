//! The state of the project that a run tests: its sources, and not its build output or reports.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kubematrix_core::results::ProjectState;
use kubematrix_core::{report, text};
use walkdir::WalkDir;

/// A folder with more files is no project, but a home folder or the like.
const MOST_FILES: usize = 100_000;
/// A larger file is known by this much of it, and by its length.
const READ_LIMIT: u64 = 4 << 20;
/// The results name at most this many files that a run wrote. Any more count as changes.
const MOST_WRITTEN: usize = 1000;

// What is told by its name, among the files that git does not track.
const TOOL_FOLDERS: [&str; 3] = ["target", "node_modules", "__pycache__"];
const BUILD_FOLDERS: [&str; 4] = ["build", "dist", "bin", "out"];
const OUTPUT_ENDINGS: [&str; 4] = ["log", "out", "pyc", "swp"];
const SOURCE_ENDINGS: [&str; 24] = [
    "yaml", "yml", "toml", "tpl", "go", "mod", "sum", "py", "rs", "lock", "sh", "bash", "bats", "mk", "js", "ts",
    "java", "kt", "rb", "c", "h", "cpp", "ini", "cfg",
];
const SOURCE_NAMES: [&str; 4] = ["Makefile", "Dockerfile", "Containerfile", "values.schema.json"];

/// The project's files at one moment, by their path from its root.
pub struct Snapshot {
    root: PathBuf,
    files: BTreeMap<PathBuf, (Role, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Every checkout of the project has it.
    Shared,
    /// It looks like a source, but may be on this machine only.
    Local,
    /// It may be data that a test reads, or something that a test writes.
    Other,
}

impl Snapshot {
    /// None if there are too many files to tell.
    pub fn take(root: &Path) -> Option<Self> {
        let mut files = BTreeMap::new();
        for (path, role) in list(root)? {
            files.extend(digest(&root.join(&path)).map(|digest| (path, (role, digest))));
        }
        Some(Self { root: root.into(), files })
    }

    /// `written` are the files that runs are known to write.
    pub fn state(&self, written: BTreeSet<String>) -> ProjectState {
        let (mut sources, mut files) = (String::new(), String::new());
        for (path, (role, digest)) in &self.files {
            let line = format!("{} {digest}\n", path.display());
            if *role == Role::Shared {
                sources += &line;
            }
            if *role != Role::Other || !written.contains(&*path.to_string_lossy()) {
                files += &line;
            }
        }
        ProjectState { sources: text::digest(sources, 16), files: text::digest(files, 16), written }
    }

    pub fn is_of(&self, state: &ProjectState) -> bool {
        self.state(state.written.clone()).files == state.files
    }

    /// What has been written or removed since the snapshot. A source is never among it: that was an edit.
    pub fn written_since(&self) -> BTreeSet<String> {
        let then = self.files.iter().map(|(path, (role, _))| (path.clone(), *role));
        let mut written = BTreeSet::new();
        for (path, role) in list(&self.root).unwrap_or_default().into_iter().chain(then) {
            let before = self.files.get(&path).map(|(_, digest)| digest);
            if role == Role::Other && digest(&self.root.join(&path)).as_ref() != before {
                written.insert(path.to_string_lossy().into_owned());
            }
        }
        written.into_iter().take(MOST_WRITTEN).collect()
    }
}

/// In a git repository the project is the whole of it, since the tests' folder seldom holds what they test.
fn list(root: &Path) -> Option<BTreeMap<PathBuf, Role>> {
    let is_in_git = !git_files(root, &["--cached"]).is_empty();
    let mut files = BTreeMap::new();
    if is_in_git {
        for path in git_files(root, &["--others", "--exclude-standard", ":/"]) {
            let role = role_by_name(&path).map(|role| if role == Role::Shared { Role::Local } else { role });
            files.extend(role.map(|role| (path, role)));
        }
        for path in git_files(root, &["--cached", "--recurse-submodules", ":/"]) {
            files.insert(path, Role::Shared);
        }
    } else {
        let is_entered = |entry: &walkdir::DirEntry| {
            let is_of_a_tool = is_tool_folder(entry.file_name()) || entry.path().join("pyvenv.cfg").exists();
            entry.depth() == 0 || !entry.file_type().is_dir() || !is_of_a_tool
        };
        for (count, entry) in WalkDir::new(root).into_iter().filter_entry(is_entered).flatten().enumerate() {
            if count > MOST_FILES {
                return None;
            }
            let path = entry.path().strip_prefix(root).ok()?;
            files.extend(role_by_name(path).filter(|_| !entry.file_type().is_dir()).map(|role| (path.into(), role)));
        }
    }
    files.retain(|path, _| !report::is_output(&root.join(path)));
    (files.len() <= MOST_FILES).then_some(files)
}

/// It is empty outside a repository, and where there is no git.
fn git_files(root: &Path, arguments: &[&str]) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-z"]).args(arguments).current_dir(root).stdin(Stdio::null());
    let listing = git.output().map(|output| output.stdout).unwrap_or_default();
    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name == *known)
}

fn is_tool_folder(name: &OsStr) -> bool {
    is_among(name, &TOOL_FOLDERS) || (name.as_bytes().starts_with(b".") && name != "..")
}

/// None for what is plainly output.
fn role_by_name(path: &Path) -> Option<Role> {
    let (name, ending) = (path.file_name()?, path.extension().unwrap_or_default());
    let folders = || path.parent().into_iter().flatten();
    if folders().any(is_tool_folder) || is_among(ending, &OUTPUT_ENDINGS) {
        return None;
    }
    let is_source = is_among(ending, &SOURCE_ENDINGS) || is_among(name, &SOURCE_NAMES);
    match (is_source, folders().any(|folder| is_among(folder, &BUILD_FOLDERS))) {
        (true, false) => Some(Role::Shared),
        (true, true) => Some(Role::Local),
        (false, false) => Some(Role::Other),
        (false, true) => None,
    }
}

/// Of what git would record: a link's target, or the content and whether it can be run.
fn digest(path: &Path) -> Option<String> {
    let target = path.read_link().ok();
    let mut bytes = target.map(|target| target.as_os_str().as_bytes().to_vec()).unwrap_or_default();
    // An empty file has none, so that the file into which the shell sends this run's output changes nothing.
    if let Some(data) = path.metadata().ok().filter(|data| data.is_file() && data.len() > 0) {
        let is_executable = data.permissions().mode() & 0o100 != 0;
        bytes.extend_from_slice(format!(" {is_executable} {} ", data.len()).as_bytes());
        File::open(path).ok()?.take(READ_LIMIT).read_to_end(&mut bytes).ok()?;
    }
    (!bytes.is_empty()).then(|| text::digest(&bytes, 32))
}
