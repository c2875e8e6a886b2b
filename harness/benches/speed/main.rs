//! Runs the same work with kubematrix and without it, and prints the ratios.
//!
//! `cargo bench --bench speed -- [PART…]` runs the parts named, or all. `ci/bench` also gives `kind` and `hybrid` what they need.

mod measure;
mod nodes;
mod work;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use indicatif::MultiProgress;
use kubematrix::host;
use kubematrix::store::{Binaries, Store};
use kubematrix_core::version::{Version, Wanted};

use crate::measure::{Cost, cost};
use crate::work::{MINORS, Work};

const PARTS: [&str; 6] = ["loop", "fresh", "kind", "hybrid", "scale", "watch"];
const MATRIX: &str = "matrix --backend process";

struct Release {
    version: Version,
    binaries: Binaries,
}

impl Release {
    async fn fetch(store: &Store, minor: u32) -> Result<Self> {
        let located = store.locate(Wanted::minor(minor), None).await?;
        Ok(Self { version: located.version, binaries: store.binaries(&located).await? })
    }

    fn image(&self) -> String {
        format!("localhost/kubematrix/node:v{}", self.version)
    }

    fn has_image(&self) -> bool {
        Command::new("docker").args(["image", "inspect", &self.image()]).output().is_ok_and(|ran| ran.status.success())
    }

    /// The seconds that loop.sh takes for these scenarios on one cluster.
    fn by_hand(&self, cluster: &str, scenarios: &[PathBuf]) -> Result<f64> {
        let Binaries { etcd, apiserver, controller_manager, scheduler, kubectl } = &self.binaries;
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/loop.sh"));
        command.arg(cluster).args(scenarios).env("IMAGE", self.image()).env("PORT", host::free_port()?.to_string());
        command.envs([("ETCD", etcd), ("APISERVER", apiserver), ("KUBECTL", kubectl)]);
        command.envs([("MANAGER", controller_manager), ("SCHEDULER", scheduler)]);
        Ok(cost(&mut command)?.seconds)
    }
}

fn row(what: &str, seconds: f64, remark: &str) {
    println!("{what:<44}{seconds:>7.2} s   {remark}");
}

fn describe(Cost { own_cpu, children_cpu, own_peak_mb, .. }: &Cost) -> String {
    format!("children {children_cpu:.1} CPU-s; the harness {own_cpu:.1} CPU-s and {own_peak_mb} MB")
}

fn main() -> Result<()> {
    let named: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    ensure!(named.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {}", PARTS.join(", "));
    let wanted = |part: &str| named.is_empty() || named.iter().any(|name| name == part);
    let store = Store::from_env(MultiProgress::new())?;
    let releases = futures::future::try_join_all(MINORS.map(|minor| Release::fetch(&store, minor)));
    let releases = tokio::runtime::Runtime::new()?.block_on(releases)?;
    let (work, newest) = (Work::new("small", 10)?, &releases[MINORS.len() - 1]);

    // Not timed: it brings the programs into the page cache.
    cost(&mut work.kubematrix(&format!("{MATRIX} s0")))?;
    let ours = cost(&mut work.kubematrix(MATRIX))?;
    row("kubematrix, 40 cells", ours.seconds, &describe(&ours));
    let floor = ours.children_cpu / host::cores() as f64;
    let remark = format!("kubematrix takes {:.2}× that", ours.seconds / floor);
    row(&format!("its children's CPU time over {} cores", host::cores()), floor, &remark);

    let rival = |what: &str, cluster: &str, cells_per_cluster: usize| {
        let mut seconds = 0.0;
        for release in &releases {
            for scenarios in work.scenarios.chunks(cells_per_cluster) {
                seconds += release.by_hand(cluster, scenarios)?;
            }
        }
        row(what, seconds, &format!("kubematrix is {:.1}× as fast", seconds / ours.seconds));
        anyhow::Ok(())
    };
    if wanted("loop") {
        rival("shell loop, a control plane per version", "plane", work.scenarios.len())?;
    }
    if wanted("fresh") {
        rival("shell loop, a control plane per cell", "plane", 1)?;
    }
    if wanted("kind") && which::which("kind").is_ok() && releases.iter().all(Release::has_image) {
        rival("shell loop, a kind cluster per version", "kind", work.scenarios.len())?;
        let bare = newest.by_hand("kind", &work.scenarios[..1])?;
        row("shell loop, one cell on kind", bare, "");
        let on_kind = cost(&mut work.kubematrix(&format!("run s0 --k8s {} --backend kind", newest.version)))?.seconds;
        row("kubematrix, one cell on kind", on_kind, &format!("{:.2}× that", on_kind / bare));
    } else if wanted("kind") {
        println!("SKIPPED: kind, for want of `kind` on PATH or of the node images; ci/bench provides both");
    }
    let [.., from, to] = &releases[..] else { unreachable!("there are four minors") };
    if wanted("hybrid") && which::which("kind").is_ok() && from.has_image() && to.has_image() {
        nodes::compare(from.version)?;
    } else if wanted("hybrid") {
        println!("SKIPPED: hybrid, for want of `kind` on PATH or of the node images; ci/bench provides both");
    }
    if wanted("scale") {
        let large = cost(&mut Work::new("large", 100)?.kubematrix(MATRIX))?;
        let remark = format!("{:.1}× the time of 40; {}", large.seconds / ours.seconds, describe(&large));
        row("kubematrix, 400 cells", large.seconds, &remark);
    }
    if wanted("watch") {
        let times = measure::reruns(&work, newest.version.minor)?;
        let remark = format!("the median of {} saves; the longest took {:.2} s", times.len(), times[times.len() - 1]);
        row("run --watch, from a save to the result", times[times.len() / 2], &remark);
    }
    Ok(())
}
