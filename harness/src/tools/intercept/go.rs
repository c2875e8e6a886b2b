//! Meets `go test` through its `-exec` flag, with which it hands us each test binary to run.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kubematrix_core::suite::tools::{self, GoBinary, Request, Tool};
use kubematrix_core::text;

use super::call::{self, Output};
use super::install::Variables;
use super::{Exchange, become_program, flags};

pub(super) const EXEC_ROLE: &str = "go-exec";
/// A test binary that has Ginkgo 2's flag for a report has this help for it.
const GINKGO_2_HELP: &str = "Ginkgo will generate a conformant junit test report";
/// The id of the process of ours that runs `go test`, for when a version manager leads from there to us again.
const PARENT_VARIABLE: &str = "KUBEMATRIX_GO_PARENT";
/// What `-test.v=test2json` adds to the output: the frame of a line, and those of an error.
const MARKERS: [u8; 3] = [0x16, 0x0f, 0x0e];

/// As `GOFLAGS` spells them. The user's own flags come later, and so override these.
fn our_flags(exchange: &Exchange) -> String {
    let script = exchange.dir().join(EXEC_ROLE).display().to_string();
    let exec = if script.contains(' ') { format!("\"-exec='{script}'\"") } else { format!("-exec={script}") };
    format!("{exec} -count=1 -timeout={}s", exchange.settings.seconds)
}

/// The flags go into a copy of Go's file of settings. A `GOFLAGS` variable would change what a Makefile's `$(GOFLAGS)`
/// and `GOFLAGS ?=` come to.
pub(super) fn install(exchange: &Exchange, inherited: impl Fn(&str) -> Option<OsString>) -> Result<Variables> {
    exchange.write_script(exchange.dir(), EXEC_ROLE)?;
    let own_file = inherited("GOENV").map(Into::into).or_else(|| Some(dirs::config_dir()?.join("go/env")));
    let own_settings = own_file.and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
    let own_flags = own_settings.lines().rev().find_map(|line| line.strip_prefix("GOFLAGS=")).unwrap_or_default();
    let file = exchange.dir().join("go.env");
    fs::write(&file, format!("{own_settings}\nGOFLAGS={} {own_flags}\n", our_flags(exchange)))?;

    // This variable is part of the key of each cached result, so even a `go` that we do not meet replays none.
    let mut debug = inherited("GODEBUG").unwrap_or_default();
    if !debug.is_empty() {
        debug.push(",");
    }
    debug.push(format!("kubematrix={}", text::digest(exchange.dir().as_os_str().as_encoded_bytes(), 12)));
    Ok(vec![("GOENV", file.into()), ("GODEBUG", debug)])
}

fn ask_go(go: &Path, args: &[&str]) -> Option<String> {
    let output = Command::new(go).args(args).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The `go` on `PATH`.
pub(super) fn command(exchange: &Exchange, go: &Path, args: &[OsString]) -> Result<i32> {
    let given = flags(args);
    let mut command = Command::new(go);
    command.args(args);
    let is_met = std::env::var(PARENT_VARIABLE).is_ok_and(|id| id == std::os::unix::process::parent_id().to_string());
    if is_met || call::is_within_a_call() {
        return become_program(&mut command);
    }
    if let [first, name, ..] = &given.0[..]
        && first == "tool"
        && let Some(tool @ (Tool::Ginkgo | Tool::Kuttl | Tool::Chainsaw)) = Tool::of(name)
        && let Some(built) = ask_go(go, &["tool", "-n", name]).filter(|built| Path::new(built).is_file())
    {
        return call::run_tool(exchange, tool, built.as_ref(), &args[2..]);
    }
    if matches!(given.subcommand(&["C"]), Some("test" | "run")) {
        // The wrapper's own variable hides the file of settings.
        let (ours, theirs) = (our_flags(exchange), ask_go(go, &["env", "GOFLAGS"]).unwrap_or_default());
        if !theirs.contains(&ours) {
            command.env("GOFLAGS", format!("{ours} {theirs}"));
        }
    }
    if !Tool::Go.is_testing(&given) {
        return become_program(&mut command);
    }
    let mut call = call::begin(exchange, Tool::Go)?;
    call.own_files = tools::go_files(&given, &std::env::current_dir()?);
    command.env(PARENT_VARIABLE, std::process::id().to_string());
    let code = call::supervise(command, Output::Untouched)?;
    call::end(exchange, call, code)
}

/// What `go test` or `go run` has built, with its arguments.
pub(super) fn binary(exchange: &Exchange, words: &[OsString]) -> Result<i32> {
    let (program, args) = words.split_first().context("no program is named")?;
    let mut command = Command::new(program);
    if let Some(theirs) = std::env::var("GOFLAGS").unwrap_or_default().strip_prefix(&our_flags(exchange)) {
        command.env("GOFLAGS", theirs.trim());
    }
    let name = program.to_string_lossy();
    if let Some(tool @ (Tool::Ginkgo | Tool::Kuttl | Tool::Chainsaw)) = Tool::of(&name) {
        return call::run_tool(exchange, tool, program.as_ref(), args);
    }
    if call::is_within_a_call() || !name.ends_with(".test") {
        return become_program(command.args(args));
    }
    call::check_aim(exchange, Tool::GoBinary)?;

    // Go puts its own folder first on PATH, and runs the binary in that of its package.
    let listing = ask_go("go".as_ref(), &["list", "-e", "-find", "-f", "{{.ImportPath}}\n{{context.ReleaseTags}}"]);
    let listing = listing.unwrap_or_default();
    let file_name = name.rsplit('/').next().unwrap_or_default().trim_end_matches(".test");
    let (package, releases) = listing.split_once('\n').unwrap_or((file_name, ""));
    let binary = GoBinary { package, can_frame: releases.contains("go1.20"), has_ginkgo_2: has_ginkgo_2(&name)? };

    let dir = std::env::current_dir()?;
    let mut call = call::begin(exchange, Tool::GoBinary)?;
    call.package = package.into();
    call.pattern = tools::go_choice(&flags(args));
    let request =
        Request { folder: &call.folder, dir: &dir, version: None, wanted: &exchange.settings.wanted, envtest: false };
    let Some(invocation) = tools::go_binary(flags(args), &binary, &request) else {
        println!("testing: warning: no tests to run");
        return call::end(exchange, call, 0);
    };
    let wants_markers = args.iter().any(|word| word == "-test.v=test2json");
    call::run(exchange, call, command, invocation, (!wants_markers).then_some(without_markers))
}

/// Asking the binary for its flags would run its `TestMain`, which may boot a cluster.
fn has_ginkgo_2(binary: &str) -> Result<bool> {
    let mut grep = Command::new("grep");
    grep.args(["-q", "-F", GINKGO_2_HELP, binary]).env("LC_ALL", "C");
    Ok(grep.status().context("cannot run grep")?.success())
}

fn without_markers(line: &[u8]) -> Vec<u8> {
    if line.starts_with(b"\x16=== NAME") {
        return Vec::new();
    }
    line.iter().copied().filter(|byte| !MARKERS.contains(byte)).collect()
}
