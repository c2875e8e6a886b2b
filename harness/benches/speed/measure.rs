//! What a command costs, as Linux counts it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Seek};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::work::Work;

const TICKS_PER_SECOND: f64 = 100.0;
const SAVES: usize = 7;

pub struct Cost {
    pub seconds: f64,
    pub own_cpu: f64,
    pub children_cpu: f64,
    pub own_peak_mb: u64,
}

/// Runs a command that has to succeed.
pub fn cost(command: &mut Command) -> Result<Cost> {
    let (mut log, started) = (tempfile::tempfile()?, Instant::now());
    let mut child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
    let id = child.id();
    let read = |file: &str| fs::read_to_string(format!("/proc/{id}/{file}"));
    let peak = |status: String| status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok();
    let mut own_peak_mb = 0;
    // A process that has ended has no memory, and keeps its times until it is waited for.
    while let Some(kib) = peak(read("status")?) {
        own_peak_mb = kib * 1024 / 1_000_000;
        sleep(Duration::from_millis(20));
    }
    let (seconds, stat) = (started.elapsed().as_secs_f64(), read("stat")?);
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let ticks: Vec<f64> = fields.skip(11).take(4).map(str::parse).collect::<Result<_, _>>()?;
    let (status, mut output) = (child.wait()?, String::new());
    log.rewind().and_then(|()| log.read_to_string(&mut output))?;
    ensure!(status.success(), "{command:?} ended with {status}:\n{output}");
    let cpu = |user: usize| (ticks[user] + ticks[user + 1]) / TICKS_PER_SECOND;
    Ok(Cost { seconds, own_cpu: cpu(0), children_cpu: cpu(2), own_peak_mb })
}

/// The seconds from saving a file to the result under `run --watch`, for several saves, shortest first.
pub fn reruns(work: &Work, minor: u32) -> Result<Vec<f64>> {
    let mut command = work.kubematrix(&format!("run s0 --k8s 1.{minor} --backend process --watch"));
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
    let mut until = |text: &str| lines.find(|line| line.contains(text)).context("`run --watch` ended");
    let rerun = |save: usize| {
        until("waiting for a change")?;
        let saved = Instant::now();
        Work::configure(&work.scenarios[0], save)?;
        let result = until(", 1/1)")?;
        ensure!(result.contains("passed"), "{result}");
        Ok(saved.elapsed().as_secs_f64())
    };
    let times: Result<Vec<f64>> = (1..=SAVES).map(rerun).collect();
    kill(Pid::from_raw(child.id().try_into()?), Signal::SIGINT)?;
    child.wait()?;
    let mut times = times?;
    times.sort_by(f64::total_cmp);
    Ok(times)
}
