//! `init --ci`: chooses the command that CI will run, and writes the file that runs it.

mod layout;

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use kubematrix_core::backend::Backend;
use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::discover;
use kubematrix_core::release::Verdict;
use kubematrix_core::release::input::{self, Input};
use kubematrix_core::release::render::{Entry, sentence};
use kubematrix_core::results::Exit;
use kubematrix_core::text::shell_line;
use kubematrix_core::version::Wanted;

use self::layout::{GoModule, Layout};
use super::{Args, read, usual_versions, write_new};
use crate::cli::check::Question;
use crate::cli::select::Clusters;
use crate::cli::session::Session;
use crate::cli::{ConfigFlag, Ending, Error, say};
use crate::init::VALUES_SUFFIX;
use crate::init::ci::{Action, Job, PLACEHOLDER, Pipeline, System};

const JOB: &str = "kubematrix";
const END_TO_END_JOB: &str = "kubematrix-e2e";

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
        let pipeline = Planner { session: &mut session, place: &place, args, flag }.pipeline(system).await?;
        write_new(&file, &system.text(&pipeline)?).with_context(|| format!("cannot write {}", shown(&file)))?;
        say(&format!("wrote {}", shown(&file)));
        for job in &pipeline.jobs {
            say(&format!("It runs: kubematrix {}", shell_line(&job.arguments)));
        }
        if matches!(system, System::Gitlab) && args.backend.is_some_and(|backend| backend != Backend::Process) {
            say("That backend needs a runner with a Docker engine of its own, which the job does not set up.");
        }
        for advice in pipeline.remark.into_iter().chain(system.advice(name)) {
            say(&advice);
        }
        if pipeline.action.is_none() {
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

/// Chooses what CI runs.
struct Planner<'a> {
    session: &'a mut Session,
    place: &'a Place,
    args: &'a Args,
    flag: &'a ConfigFlag,
}

impl Planner<'_> {
    /// What the command line names comes first, then the project's scenarios, then what its layout suggests.
    async fn pipeline(mut self, system: System) -> Result<Pipeline, Error> {
        let (args, place) = (self.args, self.place);
        let mut pipeline = Pipeline {
            jobs: Vec::new(),
            folder: one_line(place.here.strip_prefix(&place.root).unwrap_or(Path::new("")))?,
            go: None,
            action: args.action.clone().or_else(Action::own),
            remark: None,
        };
        if !args.command.is_empty() && !args.paths.is_empty() {
            return Err(InputError::new("name a PATH to check or a command to run as a suite, but not both").into());
        }
        if !args.command.is_empty() {
            self.add_suite(&mut pipeline).await?;
        } else if !args.paths.is_empty() {
            self.add_check(&mut pipeline, &args.paths).await?;
        } else if !discover::filtered(&self.session.context.config, &[])?.is_empty() {
            let mut arguments = self.with_flags(&["matrix"], args.backend)?;
            arguments.extend(k8s_flag(&self.versions(&[], None).await?));
            pipeline.jobs.push(Job { name: JOB, arguments });
        } else {
            match Layout::of(&place.here)? {
                Layout::GoOperator { module, has_end_to_end_tests } => {
                    self.add_make_targets(&mut pipeline, system, module, has_end_to_end_tests).await?;
                }
                Layout::HelmOperator { charts } => self.add_check(&mut pipeline, &charts).await?,
                Layout::Other => self.add_check(&mut pipeline, &[]).await?,
            }
        }
        Ok(pipeline)
    }

    async fn add_suite(&self, pipeline: &mut Pipeline) -> Result<(), Error> {
        let mut arguments = self.with_flags(&["suite"], self.args.backend)?;
        arguments.extend(k8s_flag(&self.versions(&[], None).await?));
        arguments.push("--".into());
        for word in &self.args.command {
            arguments.push(one_line(word)?);
        }
        pipeline.jobs.push(Job { name: JOB, arguments });
        pipeline.go = GoModule::read(&self.place.here)?.map(|module| module.go);
        let provided = if pipeline.go.is_some() { "Go, kubectl and Helm" } else { "kubectl and Helm" };
        pipeline.remark = Some(format!("The job has to install what the suite needs, other than {provided}."));
        Ok(())
    }

    async fn add_make_targets(
        &self,
        pipeline: &mut Pipeline,
        system: System,
        module: GoModule,
        has_end_to_end_tests: bool,
    ) -> Result<(), Error> {
        let k8s = k8s_flag(&self.versions(&[], module.kubernetes()).await?);
        let make = |target: &str| ["--", "make", target].map(String::from);
        let mut arguments = self.with_flags(&["suite", "--envtest"], None)?;
        arguments.extend(k8s.clone());
        arguments.extend(make("test"));
        pipeline.jobs.push(Job { name: JOB, arguments });
        pipeline.go = Some(module.go);
        match system {
            _ if !has_end_to_end_tests => {}
            System::Github => {
                let mut arguments = self.with_flags(&["suite"], self.args.backend.or(Some(Backend::Kind)))?;
                arguments.extend(k8s);
                arguments.extend(make("test-e2e"));
                pipeline.jobs.push(Job { name: END_TO_END_JOB, arguments });
            }
            System::Gitlab => {
                let remark = "`make test-e2e` is left out, since it needs a runner with a Docker engine of its own.";
                pipeline.remark = Some(remark.into());
            }
        }
        Ok(())
    }

    /// With no paths, it checks the working directory.
    async fn add_check(&mut self, pipeline: &mut Pipeline, paths: &[PathBuf]) -> Result<(), Error> {
        let named = if paths.is_empty() { vec![".".into()] } else { paths.to_vec() };
        let mut arguments = vec!["check".to_owned()];
        for path in &named {
            arguments.push(self.place.spelling(path)?);
        }
        let inputs = if paths.is_empty() { found_here()? } else { read(paths)? };
        let question = question_for(named, &inputs);
        arguments.extend(question.each.then(|| "--each".into()));
        if let Some(glob) = &question.each_values {
            arguments.extend(["--each-values".into(), glob.clone()]);
        }
        arguments.extend(self.with_flags(&[], self.args.backend)?);
        let mut versions = self.versions(&inputs, None).await?;
        if !versions.is_empty() && !self.args.no_check {
            let entries = self.args.ask(self.session, question, &versions).await?;
            say(&sentence(&entries));
            pipeline.remark = keep_working(&mut versions, &entries);
        }
        arguments.extend(k8s_flag(&versions));
        pipeline.jobs.push(Job { name: JOB, arguments });
        Ok(())
    }

    /// The words, and after them `--config` and `--backend` if there are such.
    fn with_flags(&self, words: &[&str], backend: Option<Backend>) -> Result<Vec<String>, InputError> {
        let mut arguments: Vec<String> = words.iter().map(ToString::to_string).collect();
        if let Some(file) = &self.flag.0 {
            arguments.extend(["--config".into(), self.place.spelling(file)?]);
        }
        if let Some(backend) = backend {
            arguments.extend(["--backend".into(), backend.to_string()]);
        }
        Ok(arguments)
    }

    /// Empty if matrix.toml names the versions: they stay there, so that they are kept in one place.
    async fn versions(&self, inputs: &[Input], suggested: Option<Vec<Wanted>>) -> Result<Vec<Wanted>, Error> {
        let config = &self.session.context.config;
        Ok(match (&self.args.k8s, suggested) {
            (Some(range), _) => config.versions(Some(range))?,
            _ if config.listed_versions()?.is_some() => Vec::new(),
            (None, Some(suggested)) => suggested,
            (None, None) => self.session.unless_interrupted(usual_versions(self.session, inputs)).await??,
        })
    }
}

fn k8s_flag(versions: &[Wanted]) -> Vec<String> {
    if versions.is_empty() { Vec::new() } else { vec!["--k8s".into(), listed(versions, ",")] }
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
