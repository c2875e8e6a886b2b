//! The files in `cases/`. Each holds cases like this one:
//!
//! ```text
//! === name | status | part of the message
//! steps:
//!   - apply: app.yaml
//! +++ app.yaml
//! The text of a file beside the scenario.
//! --> warning: part of a warning
//! ```
//!
//! The status is a cell's, or `refused` for a scenario that `lint` must refuse. [`Demand`] lists the `-->` lines.

use std::path::Path;

pub struct Case {
    /// The name of its file.
    pub topic: String,
    pub name: String,
    pub status: String,
    pub message: String,
    /// Paths in the scenario's folder and their texts, scenario.yaml first.
    pub files: Vec<(String, String)>,
    pub demands: Vec<Demand>,
}

/// What must be true beside the status and the message.
pub enum Demand {
    /// `warning: TEXT`. A passing case that names no warning must have none.
    Warning(String),
    /// `caveat: TEXT`.
    Caveat(String),
    /// `no caveat`.
    NoCaveat,
    /// `lint: TEXT`: `lint` warns of it. A passing case that names no such warning must get none.
    Lint(String),
    /// `result: TEXT`: it stands somewhere in the cell's JSON.
    InResult(String),
    /// `printed: TEXT`: the run printed it.
    Printed(String),
    /// `leaves: PATH`, from the project's folder.
    Leaves(String),
    /// `leaves no: PATH`.
    LeavesNo(String),
}

impl Demand {
    fn read(line: &str) -> Self {
        let (key, text) = line.split_once(": ").unwrap_or((line, ""));
        let text = text.to_owned();
        match key {
            "warning" => Self::Warning(text),
            "caveat" => Self::Caveat(text),
            "no caveat" => Self::NoCaveat,
            "lint" => Self::Lint(text),
            "result" => Self::InResult(text),
            "printed" => Self::Printed(text),
            "leaves" => Self::Leaves(text),
            "leaves no" => Self::LeavesNo(text),
            _ => panic!("unknown demand: {line}"),
        }
    }
}

impl Case {
    fn begin(topic: &str, heading: &str) -> Self {
        let parts: Vec<&str> = heading.splitn(3, '|').map(str::trim).collect();
        let [name, status, message] = parts[..] else { panic!("not `name | status | message`: {heading}") };
        Self {
            topic: topic.into(),
            name: name.into(),
            status: status.into(),
            message: message.into(),
            files: vec![("scenario.yaml".into(), String::new())],
            demands: Vec::new(),
        }
    }

    pub fn title(&self) -> String {
        format!("{}::{}", self.topic, self.name)
    }

    pub fn needs_a_cluster(&self) -> bool {
        self.status != "refused"
    }
}

pub fn read_all(folder: &Path) -> Vec<Case> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut cases: Vec<Case> = Vec::new();
    for path in paths {
        let topic = path.file_stem().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(text.starts_with("=== "), "{} does not begin with a case", path.display());
        for line in text.lines() {
            if let Some(heading) = line.strip_prefix("=== ") {
                let case = Case::begin(topic, heading);
                assert!(cases.iter().all(|other| other.name != case.name), "two cases are named {}", case.name);
                cases.push(case);
                continue;
            }
            let case = cases.last_mut().unwrap();
            if let Some(name) = line.strip_prefix("+++ ") {
                case.files.push((name.into(), String::new()));
            } else if let Some(demand) = line.strip_prefix("--> ") {
                case.demands.push(Demand::read(demand));
            } else {
                let (_, content) = case.files.last_mut().unwrap();
                content.extend([line, "\n"]);
            }
        }
    }
    cases
}
