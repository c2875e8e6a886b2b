//! Every verb can fail, and says why. Each case in `cases/` is a test, and those that are selected run once, as one
//! matrix on Kubernetes 1.21. `files/` holds what several cases use.

mod case;
#[path = "../suite/support.rs"]
#[allow(dead_code, reason = "the other test program uses the rest")]
mod support;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;
use walkdir::WalkDir;

use self::case::{Case, Demand};
use self::support::{Project, Ran};

/// The run that the cases share. The first test to ask for it makes it.
#[derive(Default)]
struct Matrix {
    cases: OnceLock<Vec<Arc<Case>>>,
    finished: OnceLock<(Project, Ran)>,
}

fn folder() -> PathBuf {
    support::repository().join("harness/tests/verdicts")
}

fn project_of(cases: &[Arc<Case>]) -> Project {
    let project = Project::new("1.21", "[defaults]\nisolation = \"namespace\"");
    for entry in WalkDir::new(folder().join("files")) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(folder()).unwrap().to_str().unwrap();
            project.file(name, std::fs::read(&path).unwrap());
        }
    }
    for case in cases {
        for (name, text) in &case.files {
            project.file(&format!("scenarios/{}/{name}", case.name), text);
        }
    }
    project
}

impl Matrix {
    fn finished(&self) -> &(Project, Ran) {
        self.finished.get_or_init(|| {
            let project = project_of(self.cases.get().unwrap());
            let ran = project.run(&["matrix", "--jobs", "2"]);
            (project, ran)
        })
    }
}

/// `lint` sees the case alone, so that each of its warnings is the case's own.
fn check_lint(case: &Arc<Case>) {
    let ran = project_of(std::slice::from_ref(case)).run(&["lint"]);
    if !case.needs_a_cluster() {
        let said = &ran.exits(2).stderr;
        assert!(said.contains(&case.message) && said.contains(&format!("scenarios/{}/", case.name)), "{said}");
        return;
    }
    let said = &ran.exits(0).stderr;
    let mut may_warn = case.status != "passed";
    for demand in &case.demands {
        if let Demand::Lint(text) = demand {
            assert!(said.contains(text), "lint does not warn of `{text}`:\n{said}");
            may_warn = true;
        }
    }
    assert!(may_warn || said.is_empty(), "{said}");
}

fn check_cell(case: &Case, project: &Project, ran: &Ran) {
    let cell = ran.has(&case.name, &case.status, &case.message).cell(&case.name);
    let remarks =
        |key: &str| -> Vec<&str> { cell[key].as_array().into_iter().flatten().filter_map(Value::as_str).collect() };
    let has_remark = |key: &str, text: &str| remarks(key).iter().any(|it| it.contains(text));
    for demand in &case.demands {
        match demand {
            Demand::Warning(text) => assert!(has_remark("warnings", text), "no warning `{text}`: {cell:#}"),
            Demand::Caveat(text) => assert!(has_remark("caveats", text), "no caveat `{text}`: {cell:#}"),
            Demand::NoCaveat => assert!(remarks("caveats").is_empty(), "{cell:#}"),
            Demand::Lint(_) => {}
            Demand::InResult(text) => assert!(cell.to_string().contains(text), "no `{text}`: {cell:#}"),
            Demand::Printed(text) => assert!(ran.stdout.contains(text), "`{text}` was not printed"),
            Demand::Leaves(path) => assert!(project.path(path).exists(), "there is no {path}"),
            Demand::LeavesNo(path) => assert!(!project.path(path).exists(), "there is {path}"),
        }
    }
    let names_a_warning = case.demands.iter().any(|demand| matches!(demand, Demand::Warning(_)));
    if case.status == "passed" && !names_a_warning {
        assert!(remarks("warnings").is_empty(), "{cell:#}");
    }
}

fn trial_of(case: Arc<Case>, matrix: Arc<Matrix>) -> Trial {
    Trial::test(case.title(), move || {
        check_lint(&case);
        if case.needs_a_cluster() {
            let (project, ran) = matrix.finished();
            check_cell(&case, project, ran);
        }
        Ok(())
    })
}

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let matrix = Arc::new(Matrix::default());
    let whole = Trial::test("the_matrix_has_a_cell_for_each_case_and_leaves_nothing_behind", {
        let matrix = matrix.clone();
        move || {
            let (project, ran) = matrix.finished();
            assert_eq!(ran.exits(1).cells().len(), matrix.cases.get().unwrap().len());
            project.assert_nothing_is_left();
            Ok(())
        }
    });
    let needs_every_case = !arguments.is_filtered_out(&whole);
    let mut trials = vec![whole];
    let mut selected = Vec::new();
    for case in case::read_all(&folder().join("cases")) {
        let case = Arc::new(case);
        let trial = trial_of(case.clone(), matrix.clone());
        if case.needs_a_cluster() && (needs_every_case || !arguments.is_filtered_out(&trial)) {
            selected.push(case);
        }
        trials.push(trial);
    }
    matrix.cases.get_or_init(|| selected);
    libtest_mimic::run(&arguments, trials).exit_code()
}
