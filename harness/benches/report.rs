//! Times `kubematrix report` on 10,000 cells with 30 runs of history: `cargo bench --bench report`.
//! The page stays in target/tmp/report-bench/out, to be opened in a browser.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kubematrix_core::report::{HistoryFolder, PastRun};
use kubematrix_core::results::{CellResult, NodeKind, Results, Status, StepResult};
use kubematrix_core::version::{Version, Wanted};
use nix::sys::resource::{UsageWho, getrusage};

const SCENARIOS: u32 = 1000;
const MINORS: std::ops::Range<u32> = 13..23;
const RUNS: i64 = 30;
const STEPS: usize = 5;

fn cell(scenario: u32, minor: u32, failed: bool, steps: usize) -> CellResult {
    let name = format!("group-{:02}/scenario-{scenario:04}", scenario / 50);
    let mut cell = CellResult::unrun(&name, Wanted::minor(minor), Default::default());
    (cell.status, cell.message, cell.seconds, cell.attempts) = (Status::Passed, String::new(), 2.5, 1);
    (cell.backend, cell.node) = (Some("process".into()), Some(NodeKind::Simulated));
    cell.version = Some(Version { minor, patch: 4 });
    cell.repro = format!("kubematrix run {name} --k8s 1.{minor}.4 --backend process");
    cell.steps.extend((0..steps).map(|at| StepResult {
        name: format!("apply part-{at}.yaml"),
        status: Status::Passed,
        seconds: 0.5,
        location: format!("scenarios/{name}/scenario.yaml:{}", at + 3),
        output: if at < 2 { "deployment.apps/web created\nservice/web created\n".into() } else { String::new() },
        ..StepResult::default()
    }));
    if failed {
        (cell.status, cell.message) = (Status::Failed, format!("Deployment/web-{} does not match", scenario % 40));
        if let Some(step) = cell.steps.last_mut() {
            (step.status, step.diff) = (Status::Failed, "- readyReplicas: 3\n+ readyReplicas: 2".into());
            step.output = "Warning BackOff pod/web-0: Back-off restarting failed container\n".repeat(30);
        }
    }
    cell
}

/// About one cell in fifty fails, a different one each night.
fn night(day: i64, steps: usize) -> anyhow::Result<Results> {
    let mut random = fastrand::Rng::with_seed(day as u64);
    let places = (0..SCENARIOS).flat_map(|scenario| MINORS.map(move |minor| (scenario, minor)));
    let cells = places.map(|(scenario, minor)| cell(scenario, minor, random.u8(..50) == 0, steps)).collect();
    let started_at = jiff::Timestamp::from_second(1_700_000_000 + day * 86_400)?;
    Ok(Results { complete: true, seconds: 3600.0, ..Results::begun("bench".into(), started_at, cells) })
}

fn main() -> anyhow::Result<()> {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report-bench");
    let history = HistoryFolder::read(&dir.join("history"))?;
    for day in 0..RUNS {
        history.record(&PastRun::of(&night(day, 0)?))?;
    }
    let results = night(RUNS, STEPS)?;
    std::fs::write(dir.join("results.json"), serde_json::to_string_pretty(&results)?)?;

    let started = Instant::now();
    let status = Command::new(env!("CARGO_BIN_EXE_kubematrix"))
        .args(["report", "results.json", "--out", "out", "--history", "history"])
        .current_dir(&dir)
        .stdout(Stdio::null())
        .status()?;
    let seconds = started.elapsed().as_secs_f64();
    anyhow::ensure!(status.code() == Some(1), "`report` ended with {status}, although cells failed");

    // Linux counts it in KiB, macOS in bytes.
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() >> if cfg!(target_os = "macos") { 20 } else { 10 };
    let page = std::fs::metadata(dir.join("out/index.html"))?.len() >> 20;
    println!("{} cells, {RUNS} runs: {seconds:.1} s, {peak} MiB at most, a page of {page} MiB", results.cells.len());
    Ok(())
}
