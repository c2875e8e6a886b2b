//! `init`.

mod ci;

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use kubematrix_core::backend::Backend;
use kubematrix_core::config::{Config, FILE_NAME};
use kubematrix_core::diagnostic::{InputError, Source, shown};
use kubematrix_core::release::input::{self, Input};
use kubematrix_core::release::render::{Entry, sentence};
use kubematrix_core::release::{Manifest, Phase, Verdict};
use kubematrix_core::results::Exit;
use kubematrix_core::scenario::schema;
use kubematrix_core::scenario::verbs::Method;
use kubematrix_core::text::file_name;
use kubematrix_core::version::{Range, Wanted};
use kubematrix_core::{catalog, object};

use super::check::{Question, Versions};
use super::matrix::RunFlags;
use super::select::Clusters;
use super::session::Session;
use super::{ConfigFlag, Ending, Error, check, say};
use crate::init::ci::{Action, System};
use crate::init::{self, Form, Part, VALUES_SUFFIX};
use crate::release::{Release, chart};
use crate::tools::{file_flag, kubectl};

/// The first version with v1 CRDs and webhooks, and the first without their betas.
const MILESTONES: [u32; 2] = [16, 22];

#[derive(clap::Args)]
pub struct Args {
    /// Manifests, a kustomization or charts [default: those in the working directory, or a sample]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The versions to try [default: 1.16, 1.22 and the newest that a source has]
    #[arg(long, value_name = "RANGE")]
    k8s: Option<Range>,
    /// List the versions without trying the input on them
    #[arg(long)]
    no_check: bool,
    /// What the clusters are made of [default: as for `check`]
    #[arg(long)]
    backend: Option<Backend>,
    /// How many clusters work at once [default: by cores and free memory]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Write only the file for this CI system: it runs COMMAND as a suite, or checks PATH, or runs the scenarios
    #[arg(long, value_name = "SYSTEM")]
    ci: Option<System>,
    /// Where on GitHub kubematrix's action and releases are [default: where this release is from]
    #[arg(long, value_name = "OWNER/REPO@REF", requires = "ci")]
    action: Option<Action>,
    /// With --ci: the command of a test suite
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<PathBuf>,
}

impl Args {
    fn backend(&self) -> Backend {
        self.backend.unwrap_or(Backend::SIMULATED)
    }

    /// What `check` says of a question on these versions.
    async fn ask(&self, session: &mut Session, question: Question, versions: &[Wanted]) -> Result<Vec<Entry>, Error> {
        let listed: Vec<String> = versions.iter().map(Wanted::to_string).collect();
        let range = listed.join(",").parse().map_err(InputError::new)?;
        let question = Question { k8s: Some(Versions::Range(range)), ..question };
        let flags = RunFlags { jobs: self.jobs, ..RunFlags::default() };
        let answer = check::ask(session, &question, &flags, None).await?;
        if session.interrupt.is_cancelled() { Err(session.interrupted()) } else { Ok(answer.entries) }
    }
}

/// Where the files go.
struct Project {
    root: PathBuf,
    config: PathBuf,
}

/// What one scenario installs.
#[derive(Default)]
struct Install {
    name: String,
    parts: Vec<Part>,
    /// Where its parts lie.
    paths: Vec<PathBuf>,
    release: Release,
}

pub async fn run(mut args: Args, flag: &ConfigFlag) -> Ending {
    check::refuse_borrowed_cluster(args.backend())?;
    if let Some(system) = args.ci {
        return ci::run(system, &args, flag).await;
    }
    // Without --ci, `--` only ends the options.
    args.paths.append(&mut args.command);
    let config = flag.0.clone().unwrap_or_else(|| FILE_NAME.into());
    let project = Project { root: config.parent().map(Path::to_owned).unwrap_or_default(), config };
    project.refuse_existing(init::INSTALL)?;
    if args.paths.iter().any(|path| path == Path::new("-")) {
        return Err(InputError::new("a scenario cannot refer to standard input; save it to a file").into());
    }
    let inputs = if args.paths.is_empty() { input::found_in(Path::new("."))?.inputs } else { read(&args.paths)? };
    let config = project.config.exists().then(|| Config::load(Some(&project.config), &project.root));
    let config = config.transpose()?.unwrap_or_default();
    let named = args.k8s.as_ref().map(|range| config.versions(Some(range))).transpose()?;
    let mut session = Session::open(config, &Clusters::only(args.backend()))?;
    let ending = scaffold(&mut session, &project, inputs, named, &args).await;
    session.close(ending).await
}

fn read(paths: &[PathBuf]) -> Result<Vec<Input>, InputError> {
    let mut inputs = Vec::new();
    for path in paths {
        let read = input::read(path)?;
        check::note_skipped(&read.skipped);
        inputs.extend(read.inputs);
    }
    Ok(inputs)
}

async fn scaffold(
    session: &mut Session,
    project: &Project,
    mut inputs: Vec<Input>,
    named: Option<Vec<Wanted>>,
    args: &Args,
) -> Ending {
    let mut files = Vec::new();
    let is_sample = inputs.is_empty();
    if is_sample {
        let (path, text) = (project.root.join(init::SAMPLE.0), init::SAMPLE.1);
        inputs.extend(input::file(&Source::new(&path, text))?);
        files.push((path, text.to_owned()));
    }
    let versions = match named {
        Some(named) => named,
        None => session.unless_interrupted(usual_versions(session, &inputs)).await??,
    };
    let mut installs = session.unless_interrupted(installs(session, project, inputs, &versions)).await??;
    for install in &installs {
        project.refuse_existing(&install.name)?;
    }
    if is_sample {
        // Nothing is written into the project before the check has ended.
        let copy = session.context.workdir.path().join("sample.yaml");
        fs::write(&copy, init::SAMPLE.1).context("cannot write a temporary file")?;
        installs[0].paths = vec![copy];
    }
    let mut outcomes = Vec::new();
    if !args.no_check && !project.config.exists() {
        for question in questions(&installs) {
            outcomes.extend(args.ask(session, question, &versions).await?);
        }
    }
    files.push((project.config.clone(), init::matrix(&versions, &outcomes, args.backend)?));
    for install in &installs {
        files.push((project.scenario(&install.name), init::scenario(&install.parts)?));
    }
    files.push((project.root.join(init::MATRIX_SCHEMA), format!("{:#}\n", Config::schema())));
    files.push((project.root.join(init::SCENARIO_SCHEMA), format!("{:#}\n", schema::scenario())));
    for (path, text) in files {
        let written = write_new(&path, &text).with_context(|| format!("cannot write {}", shown(&path)))?;
        say(&format!("{} {}", if written { "wrote" } else { "kept" }, shown(&path)));
    }
    advise(&installs, &versions, &outcomes);
    Ok(Exit::Fine)
}

fn advise(installs: &[Install], versions: &[Wanted], outcomes: &[Entry]) {
    if !outcomes.is_empty() {
        say(&sentence(outcomes));
    }
    for chart in installs.iter().flat_map(|install| &install.release.charts).filter(|chart| chart.is_unbuilt) {
        say(&format!(
            "A scenario installs a chart where it lies, so first run: helm dependency build {}",
            shown(&chart.path)
        ));
    }
    let works = |wanted: &Wanted| outcomes.iter().all(|it| it.kubernetes != *wanted || it.verdict == Verdict::Works);
    let found_fault = outcomes.iter().any(|outcome| !outcome.findings.is_empty());
    match found_fault && !versions.iter().any(works) {
        true => say("It works on none of the versions tried, so the scenario may fail. `kubematrix check` says why."),
        false => say("Next: kubematrix matrix"),
    }
}

/// One scenario for everything, or if there are several charts, one for each and one for the rest.
async fn installs(
    session: &Session,
    project: &Project,
    inputs: Vec<Input>,
    versions: &[Wanted],
) -> Result<Vec<Install>, Error> {
    let mut parts = Vec::new();
    for input in inputs {
        let (form, path) = match &input {
            Input::File { path, .. } => (Form::File, path.clone()),
            Input::Kustomization(file) => (Form::Kustomization, file.with_file_name(".")),
            Input::Chart(path) => (Form::Chart, path.clone()),
        };
        let mut release = Release::default();
        release.add(input, &session.context, versions, false).await?;
        if !release.charts.iter().any(|chart| chart.is_library) {
            parts.push((part(project.spelling(&path)?, form, &release).await?, path, release));
        }
    }
    let several_charts = parts.iter().filter(|(part, ..)| part.form == Form::Chart).count() > 1;
    let mut installs = vec![Install { name: init::INSTALL.into(), ..Install::default() }];
    for (part, path, release) in parts {
        if let Some(chart) = release.charts.first().filter(|_| several_charts) {
            let mut name = format!("{}-{}", init::INSTALL, file_name(&chart.name));
            if installs.iter().any(|other| other.name == name) {
                name = format!("{name}-{}", installs.len());
            }
            installs.push(Install { name, parts: vec![part], paths: vec![path], release });
        } else {
            installs[0].parts.push(part);
            installs[0].paths.push(path);
            installs[0].release.manifests.extend(release.manifests);
            installs[0].release.charts.extend(release.charts);
        }
    }
    installs.retain(|install| !install.parts.is_empty());
    if installs.is_empty() {
        return Err(InputError::new("there are only library charts, which cannot be installed").into());
    }
    Ok(installs)
}

async fn part(path: String, form: Form, release: &Release) -> Result<Part, Error> {
    let is_webhook = |manifest: &Manifest| object::kind(&manifest.body).ends_with("WebhookConfiguration");
    let has_webhooks = release.manifests.iter().any(is_webhook);
    let mut part = Part { path, form, manifests: release.manifests.clone(), values: Vec::new(), has_webhooks };
    for chart in &release.charts {
        let files = chart::files_matching(&chart.path, &format!("ci/*{VALUES_SUFFIX}"))?;
        if files.is_empty() {
            part.has_webhooks = chart.has_webhooks(&[]).await?;
        }
        for file in files {
            let values = [file_flag("--values", &chart.path.join(&file)).into()];
            part.has_webhooks = part.has_webhooks || chart.has_webhooks(&values).await?;
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            part.values.extend(name.strip_suffix(VALUES_SUFFIX).map(str::to_owned));
        }
    }
    Ok(part)
}

/// What `check` is asked: one question for the charts that have a scenario each, and one for the rest.
fn questions(installs: &[Install]) -> Vec<Question> {
    let (others, charts): (Vec<&Install>, Vec<&Install>) = installs.iter().partition(|it| it.name == init::INSTALL);
    let mut questions = Vec::new();
    for (group, each) in [(others, false), (charts, true)] {
        if group.is_empty() {
            continue;
        }
        let parts: Vec<Part> = group.iter().flat_map(|install| install.parts.clone()).collect();
        let has_values = parts.iter().any(|part| !part.values.is_empty());
        questions.push(Question {
            paths: group.iter().flat_map(|install| install.paths.clone()).collect(),
            each,
            each_values: has_values.then(|| format!("ci/*{VALUES_SUFFIX}")),
            mode: init::needs_server_side(&parts).then_some(Method::Server),
            // The scenarios only install.
            phases: vec![Phase::Install],
            ..Question::default()
        });
    }
    questions
}

async fn usual_versions(session: &Session, inputs: &[Input]) -> anyhow::Result<Vec<Wanted>> {
    let kustomized = inputs.iter().any(|input| matches!(input, Input::Kustomization(_)));
    let mut versions: Vec<Wanted> =
        MILESTONES.into_iter().filter(|minor| !kustomized || kubectl::kustomizes(*minor)).map(Wanted::minor).collect();
    for newest in (MILESTONES[1] + 1..=catalog::newest_minor()).rev().map(Wanted::minor) {
        if crate::store::Miss::tolerate(session.context.locate(newest).await)?.is_some() {
            versions.push(newest);
            break;
        }
    }
    Ok(versions)
}

impl Project {
    fn scenario(&self, name: &str) -> PathBuf {
        self.root.join("scenarios").join(name).join("scenario.yaml")
    }

    fn refuse_existing(&self, name: &str) -> Result<(), InputError> {
        let file = self.scenario(name);
        match file.symlink_metadata() {
            Ok(_) => Err(InputError::new(format!("{} already exists, and init never overwrites", shown(&file)))),
            Err(_) => Ok(()),
        }
    }

    /// A path as the scenario spells it: from the scenario's folder if it lies inside the project.
    fn spelling(&self, path: &Path) -> Result<String, Error> {
        let absolute = |path: &Path| std::path::absolute(Path::new(".").join(path)).context("no working directory");
        let (root, path) = (absolute(&self.root)?, absolute(path)?.components().collect::<PathBuf>());
        let path = match path.strip_prefix(&root) {
            Ok(sample) if sample == Path::new(init::SAMPLE.0) => sample.file_name().unwrap_or_default().into(),
            Ok(below) => Path::new("../..").join(below),
            Err(_) => path.clone(),
        };
        let text = path.to_str().ok_or_else(|| InputError::new(format!("the name {} is not UTF-8", shown(&path))))?;
        Ok(text.replace("${", "$${"))
    }
}

/// False if the file exists, which is then left as it is.
fn write_new(path: &Path, text: &str) -> std::io::Result<bool> {
    fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    match File::create_new(path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    }
}
