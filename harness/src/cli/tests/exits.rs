//! `report` of a run's results exits as the run did.

use super::*;

const SCENARIOS: [&str; 7] = [
    PASSES,
    PASSES,
    FAILS,
    "steps: [{run: 'if test -e once; then rm once; else touch once; exit 1; fi'}]",
    "kubernetes: 1.30\nsteps: [{run: 'true'}]",
    "requires: [containers]\nsteps: [{run: 'true'}]",
    "knownFailure: {step: s, error: boom, reason: r}\nsteps: [{name: s, run: 'echo boom; exit 1'}]",
];
/// 1.17 does not boot, and no source has 1.19.
const VERSIONS: [&str; 5] = ["1.21", "1.21..1.22", "1.19", "1.18..1.19", "1.17..1.18"];
const SETTINGS: [&str; 4] = ["", "optional = ['1.19']", "optional = ['1.17..1.19']", "prepare = ['false']"];
const FLAGS: [&[&str]; 4] = [&["--strict"], &["--retries", "1"], &["--fail-fast", "--jobs", "1"], &["s0"]];

fn reported(project: &Project, folders: &[&str]) -> Exit {
    let mut words = vec!["kubematrix".into(), "report".into(), "--out".into(), project.path("site")];
    words.extend(folders.iter().map(|folder| project.path(folder)));
    let Command::Report(args) = Cli::parse_from(words).command else { unreachable!() };
    crate::cli::report::run(&args).ok().expect("the results can be reported")
}

#[test]
fn report_exits_as_any_run_did() {
    let mut exits = Vec::new();
    for seed in 0..16 {
        let mut random = fastrand::Rng::with_seed(seed);
        let project = Project::new(random.choice(VERSIONS).unwrap(), random.choice(SETTINGS).unwrap());
        for number in 0..random.usize(1..=3) {
            project.scenario(&format!("s{number}"), random.choice(SCENARIOS).unwrap());
        }
        let mut flags: Vec<&str> = FLAGS.into_iter().filter(|_| random.u8(..3) == 0).flatten().copied().collect();
        for _ in 0..random.usize(1..=2) {
            let exit = project.matrix(&flags).exit;
            assert_eq!(reported(&project, &["reports"]), exit, "seed {seed}, with {flags:?}");
            assert_eq!(reported(&project, &["site"]), exit, "seed {seed}, reported twice");
            exits.push(exit);
            flags.push("--only-failed");
        }
    }
    assert!([Exit::Fine, Exit::Failed, Exit::Broken].iter().all(|exit| exits.contains(exit)), "{exits:?}");
}
