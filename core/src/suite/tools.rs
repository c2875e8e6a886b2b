//! The test tools that are known, and the arguments that each gets.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::CALL_REPORT;
use super::flags::Flags;
use super::names::last_part;
use crate::diagnostic::SETTINGS_LIMIT;
use crate::yaml;

/// Ginkgo runs specs unless its first argument is one of these.
const GINKGO_OTHERS: [&str; 11] =
    ["blur", "bootstrap", "build", "convert", "generate", "help", "labels", "nodot", "outline", "unfocus", "version"];
const GINKGO_FILES: [&str; 5] = ["junit-report", "json-report", "gojson-report", "teamcity-report", "coverprofile"];
const GO_FILES: [&str; 6] = ["coverprofile", "cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace"];
/// What precedes a spec's text in its name.
const SPEC_MARK: &str = "[It] ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tool {
    /// `go test`, which builds and runs a binary for each package.
    Go,
    GoBinary,
    Ginkgo,
    Kuttl,
    Chainsaw,
    Pytest,
}

/// A tool's major, minor and patch version.
pub type ToolVersion = [u32; 3];

/// What is asked of one call.
pub struct Request<'a> {
    /// The call's own folder.
    pub folder: &'a Path,
    /// The tool's working directory.
    pub dir: &'a Path,
    /// None for a build that does not say, which is taken for a new one.
    pub version: Option<ToolVersion>,
    /// The names of the tests to run; none for all.
    pub wanted: &'a [String],
    pub envtest: bool,
}

/// A call with the flags that its tool needs.
pub struct Invocation {
    pub args: Flags,
    /// Where it will write JUnit.
    pub report: Option<PathBuf>,
    /// Where its own flags have it write.
    pub own_files: Vec<PathBuf>,
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Go => "`go test`",
            Self::GoBinary => "a Go test binary",
            Self::Ginkgo => "Ginkgo",
            Self::Kuttl => "KUTTL",
            Self::Chainsaw => "Chainsaw",
            Self::Pytest => "pytest",
        })
    }
}

impl Tool {
    /// The tool that a program is. Makefiles install some under names such as `ginkgo-v2.1.4`.
    pub fn of(program: &str) -> Option<Self> {
        static VERSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"([-_@]v?[0-9][0-9a-z.-]*|[0-9][0-9.]*)$").expect("it is valid"));
        match &*VERSION.replace(last_part(program), "") {
            "go" => Some(Self::Go),
            "ginkgo" => Some(Self::Ginkgo),
            "kubectl-kuttl" | "kuttl" => Some(Self::Kuttl),
            "chainsaw" => Some(Self::Chainsaw),
            "pytest" | "py.test" => Some(Self::Pytest),
            _ => None,
        }
    }

    /// Whether these arguments are those of a test run, and not of `go build` or `ginkgo version`.
    pub fn is_testing(self, args: &Flags) -> bool {
        let first = args.0.first().map_or("", String::as_str);
        match self {
            _ if args.has("h") || args.has("help") => false,
            Self::Ginkgo => !GINKGO_OTHERS.contains(&first),
            Self::Go => args.subcommand(&["C"]) == Some("test"),
            Self::Kuttl | Self::Chainsaw => first == "test",
            Self::GoBinary | Self::Pytest => true,
        }
    }
}

/// The version in what a tool prints when it is asked for it.
pub fn version_in(printed: &str) -> Option<ToolVersion> {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:\bVersion:? |GitVersion:")v?(\d+)\.(\d+)\.(\d+)"#).expect("it is valid"));
    let (_, parts) = VERSION.captures(printed)?.extract();
    Some(parts.map(|part| part.parse().unwrap_or_default())).filter(|version| *version != [0, 0, 0])
}

impl Request<'_> {
    fn is_before(&self, version: ToolVersion) -> bool {
        self.version.is_some_and(|own| own < version)
    }
}

/// A pattern for just these names, in the syntax that Go and Rust share.
fn one_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: IndexSet<String> = names.into_iter().map(regex::escape).collect();
    format!("^({})", Vec::from_iter(names).join("|"))
}

/// Go numbers the subtests whose name an earlier one has had.
fn with_twins<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!(r"{}(#\d+)?$", one_of(names))
}

/// The files that `go test` writes where its flags say.
pub fn go_files(args: &Flags, dir: &Path) -> Vec<PathBuf> {
    let dir = dir.join(args.value("C").unwrap_or_default()).join(args.value("outputdir").unwrap_or_default());
    GO_FILES.iter().filter_map(|flag| args.value(flag)).map(|file| dir.join(file)).collect()
}

/// A Go test binary's `-run` pattern, unless that is only there to keep its tests from running.
pub fn go_choice(args: &Flags) -> Option<String> {
    let has_other_work = ["test.bench", "test.fuzz", "test.list"].iter().any(|flag| args.has(flag));
    args.value("test.run").filter(|pattern| *pattern != "^$" && !has_other_work).map(String::from)
}

/// What is known of a Go test binary.
pub struct GoBinary<'a> {
    pub package: &'a str,
    /// It was built by Go 1.20 or later.
    pub can_frame: bool,
    pub has_ginkgo_2: bool,
}

/// Which tests of a package are wanted.
enum Share<'a> {
    All,
    /// Each is a test's name within the package.
    Only(Vec<&'a str>),
}

fn share_of<'a>(package: &str, wanted: &'a [String]) -> Share<'a> {
    static FUNCTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(^|/)(Test|Example|Fuzz)").expect("it is valid"));
    if wanted.is_empty() {
        return Share::All;
    }
    let mut own = Vec::new();
    for name in wanted {
        let name = name.strip_prefix(&format!("{package}/")).unwrap_or(name);
        let Some(function) = FUNCTION.find(name) else { return Share::All };
        let (named_package, test) = name.split_at(function.start());
        if named_package.is_empty() || package.ends_with(&format!("/{named_package}")) {
            own.push(test.trim_start_matches('/'));
        }
    }
    Share::Only(own)
}

/// One subtest is chosen alone; of several, their whole tests are.
fn go_pattern(tests: &[&str]) -> String {
    // What Ginkgo runs is no subtest to Go.
    let paths: Vec<&str> = tests.iter().map(|test| test.split("/[").next().unwrap_or(test)).collect();
    match paths[..] {
        [path] => path.split('/').map(|part| format!("{}$", one_of([part]))).collect::<Vec<_>>().join("/"),
        _ => format!("{}$", one_of(paths.iter().filter_map(|path| path.split('/').next()))),
    }
}

/// None if the package has no wanted test.
pub fn go_binary(mut args: Flags, binary: &GoBinary<'_>, request: &Request<'_>) -> Option<Invocation> {
    let mut ours = vec![if binary.can_frame { "-test.v=test2json" } else { "-test.v=true" }.to_owned()];
    args.0.retain(|word| !word.starts_with("-test.v="));
    if let Share::Only(tests) = share_of(binary.package, request.wanted) {
        if tests.is_empty() {
            return None;
        }
        args.remove("test.run");
        ours.push(format!("-test.run={}", go_pattern(&tests)));
        if binary.has_ginkgo_2 {
            ours.extend(focus(&tests).map(|pattern| format!("-ginkgo.focus={pattern}")));
        }
    }
    let mut own_files = Vec::new();
    let mut report = None;
    if binary.has_ginkgo_2 {
        let own = |flag: &str| args.value(&format!("ginkgo.{flag}")).map(|file| request.dir.join(file));
        own_files.extend(GINKGO_FILES.into_iter().filter_map(own));
        report = own("junit-report").or_else(|| own("reportFile"));
        own_files.extend(report.clone());
        if report.is_none() {
            let file = request.folder.join(CALL_REPORT);
            ours.push(format!("-ginkgo.junit-report={}", file.display()));
            report = Some(file);
        }
    }
    // The binary reads no flag after an argument of its own.
    args.0.splice(0..0, ours);
    Some(Invocation { args, report, own_files })
}

/// None unless each name is a spec's. A name ends in the spec's labels, which the focus does not see.
fn focus(names: &[impl AsRef<str>]) -> Option<String> {
    let mut patterns = Vec::new();
    for name in names {
        let (_, mut text) = name.as_ref().split_once(SPEC_MARK)?;
        while let Some((before, _)) = text.rsplit_once(" [").filter(|_| text.ends_with(']')) {
            text = before;
        }
        patterns.push(format!(r" {}( \[.*\])*$", regex::escape(text)));
    }
    (!patterns.is_empty()).then(|| patterns.join("|"))
}

/// Ginkgo 1 is asked for no report, since its one flag for that would take over the suite's own reporters.
pub fn ginkgo(mut args: Flags, request: &Request<'_>) -> Invocation {
    let output_dir = args.value("output-dir").or(args.value("outputdir")).map(|dir| request.dir.join(dir));
    let base = output_dir.clone().unwrap_or_else(|| request.dir.into());
    let mut own_files: Vec<PathBuf> = output_dir.into_iter().collect();
    own_files.extend(GINKGO_FILES.iter().filter_map(|flag| args.value(flag)).map(|file| base.join(file)));
    let mut ours = Vec::new();
    let mut report = None;
    if request.is_before([2, 0, 0]) {
        ours.push("-keepGoing".to_owned());
    } else if let Some(own) = args.value("junit-report") {
        ours.push("--keep-going".into());
        report = Some(base.join(own));
    } else if args.has("keep-separate-reports") {
        ours.push("--keep-going".into());
    } else {
        // It takes only a file's name, so the report is moved afterwards.
        let name = format!("kubematrix-{}.xml", request.folder.file_name().unwrap_or_default().display());
        ours.extend(["--keep-going".into(), format!("--junit-report={name}")]);
        report = Some(base.join(name));
    }
    ours.extend(focus(request.wanted).map(|pattern| format!("--focus={pattern}")));
    // It takes no flag after its packages.
    let at = usize::from(args.0.first().is_some_and(|first| first == "run"));
    args.0.splice(at..at, ours);
    Invocation { args, report, own_files }
}

/// The documents of a tool's own configuration. What is wrong with it is for the tool to say.
fn configuration(args: &Flags, default_name: &str, dir: &Path) -> Vec<Value> {
    let file = dir.join(args.value("config").unwrap_or(default_name));
    let documents = yaml::read_file(&file, SETTINGS_LIMIT).unwrap_or_default();
    documents.iter().filter_map(|document| document.to_json().ok()).collect()
}

/// A flag's value, or else the first that the configuration has at one of the `pointers`.
fn setting(args: &Flags, flag: &str, configuration: &[Value], pointers: &[&str]) -> Option<String> {
    let mut found = args.value(flag);
    for document in configuration {
        for pointer in pointers {
            found = found.or(document.pointer(pointer).and_then(Value::as_str));
        }
    }
    found.filter(|value| !value.is_empty()).map(String::from)
}

pub fn kuttl(mut args: Flags, request: &Request<'_>) -> Invocation {
    let config = configuration(&args, "kuttl-test.yaml", request.dir);
    let name = setting(&args, "report-name", &config, &["/reportName"]).unwrap_or_else(|| "kuttl-report".into());
    let own_dir = setting(&args, "artifacts-dir", &config, &["/artifactsDir"]).map(|dir| request.dir.join(dir));
    let mut own_files: Vec<PathBuf> = own_dir.iter().cloned().collect();
    let report = match setting(&args, "report", &config, &["/reportFormat"]) {
        Some(format) => {
            let format = format.to_lowercase();
            let file = own_dir.unwrap_or_else(|| request.dir.into()).join(format!("{name}.{format}"));
            own_files.push(file.clone());
            (format == "xml").then_some(file)
        }
        None if request.is_before([0, 5, 0]) => None,
        None => {
            args.push("--report=xml");
            args.push(format!("--artifacts-dir={}", request.folder.display()));
            if !request.is_before([0, 20, 0]) && request.version.is_some() {
                args.push("--report-granularity=test");
            }
            Some(request.folder.join(format!("{name}.xml")))
        }
    };
    // This flag would start kind whatever the next one says.
    args.remove("kind-config");
    args.push("--start-kind=false");
    args.push(format!("--start-control-plane={}", request.envtest));
    if !request.envtest {
        args.0.retain(|word| word != "--attach-control-plane-output");
    }
    if !request.wanted.is_empty() {
        args.push(format!("--test={}", with_twins(request.wanted.iter().map(|name| last_part(name)))));
    }
    Invocation { args, report, own_files }
}

pub fn chainsaw(mut args: Flags, request: &Request<'_>) -> Invocation {
    let config = configuration(&args, ".chainsaw.yaml", request.dir);
    let name = setting(&args, "report-name", &config, &["/spec/report/name", "/spec/reportName"]);
    let name = name.unwrap_or_else(|| "chainsaw-report".into());
    let file_name = |ending: &str| if name.contains('.') { name.clone() } else { format!("{name}.{ending}") };
    // Its XML has been JUnit since 0.2.0.
    let writes_junit = !request.is_before([0, 2, 0]);
    let mut own_files = Vec::new();
    let report = match setting(&args, "report-format", &config, &["/spec/report/format", "/spec/reportFormat"]) {
        Some(format) => {
            let own_dir = setting(&args, "report-path", &config, &["/spec/report/path", "/spec/reportPath"]);
            let ending = if format == "JSON" { "json" } else { "xml" };
            let file = request.dir.join(own_dir.unwrap_or_default()).join(file_name(ending));
            own_files.push(file.clone());
            let is_by_test = format == "XML" || format == "JUNIT-TEST";
            (is_by_test && writes_junit).then_some(file)
        }
        None if !writes_junit => None,
        None => {
            // The later name for this format is JUNIT-TEST.
            args.push("--report-format=XML");
            args.push(format!("--report-path={}", request.folder.display()));
            Some(request.folder.join(file_name("xml")))
        }
    };
    for flag in chainsaw_filter(request) {
        args.push(flag);
    }
    Invocation { args, report, own_files }
}

/// A twin is named `folder/name` in reports, and `folder[name]` to the filter once full names are on.
fn chainsaw_filter(request: &Request<'_>) -> Vec<String> {
    let twin = match request.wanted {
        [] => return Vec::new(),
        [only] => only.rsplit_once('/').filter(|(folder, _)| request.dir.join(folder).is_dir()),
        _ => None,
    };
    let within = twin.and_then(|(folder, name)| {
        let path = request.dir.join(folder);
        let parts: Vec<_> = path.strip_prefix(request.dir).ok()?.iter().map(|part| part.to_string_lossy()).collect();
        let folder = if parts.is_empty() { ".".into() } else { parts.join("/") };
        Some(format!("{folder}[{name}]"))
    });
    let pattern = match &within {
        Some(full_name) => full_name.split('/').map(|part| with_twins([part])).collect::<Vec<_>>().join("/"),
        None => with_twins(request.wanted.iter().map(|name| last_part(name))),
    };
    vec![format!("--full-name={}", within.is_some()), format!("--include-test-regex=chainsaw/{pattern}")]
}
