//! Follows a guide as its reader would.
//!
//! A `console` block's commands are run, and must print its other lines, where `…` stands for any. A `yaml` block is
//! saved under the last name in backquotes before it.

use std::fs;
use std::process::Command;

use crate::support::{Project, repository};

/// A repository that has the example chart committed, and nothing else.
fn project() -> Project {
    let project = Project::new("1.22", "");
    fs::remove_file(project.path("matrix.toml")).unwrap();
    let script = "mkdir examples && cp -r \"$1\" examples && git init -q && git add -A && \
                  git -c user.name=test -c user.email=test@example.com commit -qm first";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "-"]).arg(repository().join("examples/shop")).current_dir(project.path(""));
    assert!(shell.env("GIT_CONFIG_GLOBAL", "/dev/null").status().unwrap().success());
    project
}

fn assert_shows(printed: &str, shown: &str) {
    let lines = shown.lines().map(|line| if line == "…" { "(?:.*\n)*".into() } else { regex::escape(line) + "\n" });
    let pattern = regex::Regex::new(&format!("^{}$", lines.collect::<String>())).unwrap();
    assert!(pattern.is_match(printed), "the manual shows\n{shown}\nbut it printed\n{printed}");
}

/// Returns each command with what it printed.
fn follow(project: &Project, page: &str) -> Vec<(String, String)> {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    let parts: Vec<&str> = page.split("```").collect();
    let mut printed = Vec::new();
    for [prose, block] in parts.as_chunks::<2>().0 {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "yaml" {
            let name = prose.split('`').skip(1).step_by(2).filter(|name| name.ends_with("ml")).last().unwrap();
            project.file(name, text);
        }
        for session in text.split("$ kubematrix ").skip(1).filter(|_| language == "console") {
            let (line, shown) = session.split_once('\n').unwrap();
            let ran = project.run(&line.split(' ').collect::<Vec<_>>());
            assert!(ran.code < 2, "{line}\n{}", ran.stderr);
            assert_shows(&ran.stdout, shown);
            printed.push((line.to_owned(), ran.stdout));
        }
    }
    printed
}

#[test]
fn the_guide_to_checking_a_chart_and_the_readme_show_what_happens() {
    let printed = follow(&project(), "docs/guides/check-a-chart.md");
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let (_, rest) = readme.split_once(&format!("$ kubematrix {}\n", printed[0].0)).unwrap();
    assert_shows(&printed[0].1, rest.split_once("```").unwrap().0);
}

#[test]
fn the_guide_to_the_nightly_report_gives_a_site() {
    let project = project();
    follow(&project, "docs/guides/nightly-report.md");
    assert!(["index.html", "badge.svg", "junit.xml"].iter().all(|name| project.path("site").join(name).exists()));
    assert_eq!(fs::read_dir(project.path("history")).unwrap().count(), 1);
}

/// The whole matrix takes too long here, so `basic` and `operator` run its scenarios, and this only plans it.
#[test]
fn the_readmes_cargo_commands_work_in_this_repository() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let command = regex::Regex::new("cargo run -- ([^`#]+)").unwrap();
    let lines: Vec<&str> = command.captures_iter(&readme).map(|found| found.extract::<1>().1[0].trim()).collect();
    let ["matrix", quick_look] = lines[..] else { panic!("the README has {lines:?}") };
    let project = Project::new("1.22", "");
    let run = |words: &[&str]| {
        let mut command = project.command(words);
        // Without an engine, as on the machine that the README describes.
        command.env("DOCKER_HOST", format!("unix://{}", project.path("no-engine").display()));
        project.ran(command.current_dir(repository()).output().unwrap())
    };
    let planned = run(&["list"]);
    assert!(["1.12", "1.22", "operator/"].iter().all(|word| planned.exits(0).stdout.contains(word)));
    let out = project.path("reports");
    let mut words: Vec<&str> = quick_look.split(' ').collect();
    words.extend(["--out", out.to_str().unwrap()]);
    run(&words).exits(0).has("install", "passed", "");
}
