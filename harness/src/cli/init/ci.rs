//! `init --ci`: chooses the command that CI will run, and writes the file that runs it.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::discover;
use kubematrix_core::release::Verdict;
use kubematrix_core::release::input::{self, Input};
use kubematrix_core::release::render::{Entry, sentence};
use kubematrix_core::results::Exit;
use kubematrix_core::text::shell_line;
use kubematrix_core::version::Wanted;

use super::{Args, read, usual_versions, write_new};
use crate::cli::check::Question;
use crate::cli::select::Clusters;
use crate::cli::session::Session;
use crate::cli::{ConfigFlag, Ending, Error, say};
use crate::init::VALUES_SUFFIX;
use crate::init::ci::{Action, Job, PLACEHOLDER, System};

/// The working directory, and the repository that it is in.
struct Place {
    here: PathBuf,
    root: PathBuf,
}

pub async fn run(system: System, args: &Args, flag: &ConfigFlag) -> Ending {
    let place = Place::find()?;
    let name = system.file(&place.root);
    let file = place.root.join(name);
    if file.symlink_metadata().is_ok() {
        return Err(InputError::new(format!("{} already exists, and init never overwrites", shown(&file))).into());
    }
    let mut session = Session::open(flag.load()?, &Clusters::only(args.backend()))?;
    let ending = async {
        let job = job(&mut session, &place, args, flag).await?;
        write_new(&file, &system.text(&job)?).with_context(|| format!("cannot write {}", shown(&file)))?;
        say(&format!("wrote {}", shown(&file)));
        say(&format!("It runs: kubematrix {}", shell_line(&job.arguments)));
        for advice in job.remark.into_iter().chain(system.advice(name)) {
            say(&advice);
        }
        if job.action.is_none() {
            say(&format!(
                "This build does not know its address on GitHub, so the file has the placeholder {PLACEHOLDER}."
            ));
            say("Replace that, or remove the file and run this again with --action OWNER/REPO@REF.");
        }
        Ok(Exit::Fine)
    };
    let ending = ending.await;
    session.close(ending).await
}

/// `suite` for a command, `matrix` for a project that has scenarios and names no path, and otherwise `check`.
async fn job(session: &mut Session, place: &Place, args: &Args, flag: &ConfigFlag) -> Result<Job, Error> {
    let config = &session.context.config.clone();
    let mut job = Job {
        arguments: Vec::new(),
        folder: one_line(place.here.strip_prefix(&place.root).unwrap_or(Path::new("")))?,
        action: args.action.clone().or_else(Action::own),
        remark: None,
    };
    let mut inputs = Vec::new();
    let mut question = Question::default();
    let mut operands = Vec::new();
    if !args.command.is_empty() {
        job.arguments.push("suite".into());
        job.remark = Some("The job has to install what the suite needs, other than kubectl and Helm.".into());
        operands.push("--".into());
        for word in &args.command {
            operands.push(one_line(word)?);
        }
        if !args.paths.is_empty() {
            return Err(InputError::new("name a PATH to check or a command to run as a suite, but not both").into());
        }
    } else if args.paths.is_empty() && !discover::filtered(config, &[])?.is_empty() {
        job.arguments.push("matrix".into());
    } else {
        let paths = if args.paths.is_empty() { vec![".".into()] } else { args.paths.clone() };
        job.arguments.push("check".into());
        for path in &paths {
            job.arguments.push(place.spelling(path)?);
        }
        inputs = if args.paths.is_empty() { found_here()? } else { read(&paths)? };
        question = question_for(paths, &inputs);
        job.arguments.extend(question.each.then(|| "--each".into()));
        if let Some(glob) = &question.each_values {
            job.arguments.extend(["--each-values".into(), glob.clone()]);
        }
    }
    if let Some(file) = &flag.0 {
        job.arguments.extend(["--config".into(), place.spelling(file)?]);
    }
    if let Some(backend) = args.backend {
        job.arguments.extend(["--backend".into(), backend.to_string()]);
    }
    // Versions that matrix.toml names stay there, so that they are kept in one place.
    if args.k8s.is_some() || config.listed_versions()?.is_none() {
        let mut versions = match &args.k8s {
            Some(range) => config.versions(Some(range))?,
            None => session.unless_interrupted(usual_versions(session, &inputs)).await??,
        };
        if !inputs.is_empty() && !args.no_check {
            let entries = args.ask(session, question, &versions).await?;
            say(&sentence(&entries));
            job.remark = keep_working(&mut versions, &entries);
        }
        job.arguments.extend(["--k8s".into(), listed(&versions, ",")]);
    }
    job.arguments.extend(operands);
    Ok(job)
}

fn found_here() -> Result<Vec<Input>, InputError> {
    let inputs = input::found_in(Path::new("."))?.inputs;
    if inputs.is_empty() {
        let error = InputError::new("there is no scenario, chart or manifest here for CI to run");
        return Err(error.help("name a PATH, put a test suite's command after `--`, or run `kubematrix init` first"));
    }
    Ok(inputs)
}

/// Several charts are a release each, and a chart's files in `ci/` are a row each.
fn question_for(paths: Vec<PathBuf>, inputs: &[Input]) -> Question {
    let charts = inputs.iter().filter_map(|input| if let Input::Chart(path) = input { Some(path) } else { None });
    let charts: Vec<&PathBuf> = charts.collect();
    let each = charts.len() > 1 && charts.len() == inputs.len();
    let files = charts.iter().flat_map(|chart| chart.join("ci").read_dir()).flatten().flatten();
    let has_values = files.into_iter().any(|file| file.file_name().to_string_lossy().ends_with(VALUES_SUFFIX));
    let each_values = (has_values && (each || charts.len() == 1)).then(|| format!("ci/*{VALUES_SUFFIX}"));
    Question { paths, each, each_values, ..Question::default() }
}

/// Leaves the versions on which every row works, or all if there are none. Returns what to say of that.
fn keep_working(versions: &mut Vec<Wanted>, entries: &[Entry]) -> Option<String> {
    let works = |version: &Wanted| entries.iter().all(|it| it.kubernetes != *version || it.verdict == Verdict::Works);
    let (working, others): (Vec<Wanted>, Vec<Wanted>) = versions.iter().copied().partition(works);
    if working.is_empty() {
        return Some("It was not found to work on any of these versions. `kubematrix check` says why.".into());
    }
    *versions = working;
    (!others.is_empty()).then(|| format!("Left out, since it was not found to work there: {}.", listed(&others, ", ")))
}

fn listed(versions: &[Wanted], separator: &str) -> String {
    versions.iter().map(Wanted::to_string).collect::<Vec<_>>().join(separator)
}

impl Place {
    /// Outside a repository, the working directory is taken for the root of one to come.
    fn find() -> anyhow::Result<Self> {
        let here = std::env::current_dir().context("no working directory")?;
        let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned();
        Ok(Self { here, root })
    }

    /// A path as it is found from the working directory in any checkout.
    fn spelling(&self, path: &Path) -> Result<String, InputError> {
        if path == Path::new("-") {
            return Err(InputError::new("CI cannot refer to standard input; save it to a file"));
        }
        let real =
            path.canonicalize().map_err(|error| InputError::new(format!("cannot read {}: {error}", shown(path))))?;
        if !real.starts_with(&self.root) {
            return Err(InputError::new(format!("{} is outside the repository, so CI would not have it", shown(path))));
        }
        let steps_up = self.here.ancestors().take_while(|folder| !real.starts_with(folder)).count();
        let mut relative: PathBuf = std::iter::repeat_n("..", steps_up).collect();
        relative.extend(real.components().skip(self.here.components().count() - steps_up));
        Ok(match one_line(&relative)? {
            spelt if spelt.is_empty() => ".".into(),
            spelt if spelt.starts_with('-') => format!("./{spelt}"),
            spelt => spelt,
        })
    }
}

fn one_line(word: &Path) -> Result<String, InputError> {
    let line =
        word.to_str().filter(|text| !text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')));
    line.map(str::to_owned).ok_or_else(|| InputError::new(format!("{word:?} is not one line of UTF-8 text")))
}
