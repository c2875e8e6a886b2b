//! Test tools that never started, for want of the program or its folder. They leave only a line in the output.

use std::sync::LazyLock;

use regex::Regex;

use super::printed::Printed;

/// As Python, the shells, make, `env` and `timeout` say it.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    let tool = r"(?:\S*/)?(go|ginkgo|gotestsum|pytest|tox|kuttl|kubectl-kuttl|chainsaw|[\w-]+\.test)";
    let speaker = r"(?:\S*/)?(?:\w*sh|\S+\.sh|g?make(?:\[\d+\])?|env|timeout): (?:(?:line )?\d+: )?";
    let absence = "(?:(?:[Cc]ommand )?not found|No such file or directory)";
    let program = format!("{speaker}(?:failed to run command )?['‘]?{tool}['’]?: {absence}");
    Regex::new(&format!(r"^(?:{program}|\S*python[\d.]*: No module named (?:pytest|tox|unittest))$"))
        .expect("it is valid")
});

/// As dash and bash say it.
static NO_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\S+: (?:line )?\d+: cd: (?:can't cd to .+|.+: No such file or directory)$").expect("it is valid")
});

/// What some output says of tools that never started.
#[derive(Debug, Default)]
pub struct Unstarted {
    pub faults: Vec<String>,
    /// Where the call may have been a probe, after which the tool was installed or another one took its place.
    pub warnings: Vec<String>,
}

impl Unstarted {
    /// `output` has no colours. `has_tests` is whether any test is known to have run.
    pub fn of(output: &str, has_tests: bool) -> Self {
        let lines: Vec<&str> = output.lines().map(str::trim_end).collect();
        let mut unstarted = Self::default();
        for line in lines.iter().filter(|line| NO_FOLDER.is_match(line)) {
            unstarted.warnings.push(format!("a folder was missing, so some tests may not have run: {line}"));
        }
        let Some(last) = lines.iter().rposition(|line| MISSING.is_match(line)) else { return unstarted };
        let has_later_tests = shows_tests(&lines[last..]);
        // Tests whose output is hidden may have come later too.
        let may_be_probe = has_later_tests || (has_tests && !shows_tests(&lines[..last]));
        for (at, line) in lines.iter().enumerate() {
            let Some(missing) = MISSING.captures(line) else { continue };
            // Makefiles ask `go` for its settings, whichever target is made.
            let is_go = missing.get(1).is_some_and(|tool| tool.as_str() == "go");
            if at == last && !may_be_probe && !is_go {
                unstarted.faults.push(format!("a test tool never started: {line}"));
            } else {
                unstarted.warnings.push(format!("a test tool was missing, so some tests may not have run: {line}"));
            }
        }
        unstarted
    }
}

fn shows_tests(lines: &[&str]) -> bool {
    let printed = Printed::of(lines.iter().copied());
    printed.shows_a_tool() || printed.has_bare_pass()
}
