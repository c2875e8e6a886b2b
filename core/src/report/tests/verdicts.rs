use super::*;
use crate::report::support::Standing;
use crate::results::Status::*;

fn verdict(results: &Results) -> Standing {
    Report::new(results, &[]).support.verdicts[0].1
}

fn beside_a_pass(other: CellResult) -> Results {
    run(vec![cell("a", "1.20", Passed), other])
}

#[test]
fn support_is_earned() {
    let because = |status, reason, optional| CellResult { reason: Some(reason), optional, ..cell("b", "1.20", status) };
    for (other, lenient, strict, caveat) in [
        (cell("b", "1.20", Skipped), Standing::Supported, Standing::Supported, false),
        (because(Skipped, Reason::NeedsContainers, false), Standing::PartlyTested, Standing::PartlyTested, true),
        (because(Skipped, Reason::Backend, false), Standing::PartlyTested, Standing::PartlyTested, true),
        (cell("b", "1.20", KnownFailure), Standing::Supported, Standing::Supported, true),
        (cell("b", "1.20", Flaky), Standing::Supported, Standing::Failing, true),
        (because(Unavailable, Reason::Hop, true), Standing::PartlyTested, Standing::Inconclusive, true),
        (because(Unavailable, Reason::Hop, false), Standing::Inconclusive, Standing::Inconclusive, false),
        (because(Unavailable, Reason::Version, true), Standing::Inconclusive, Standing::Inconclusive, false),
        (CellResult { stale: true, ..cell("b", "1.20", Passed) }, Standing::Stale, Standing::Stale, true),
        (
            CellResult { part: vec!["t".into()], ..cell("b", "1.20", Passed) },
            Standing::Passing,
            Standing::Passing,
            true,
        ),
        (because(Error, Reason::Inconclusive, true), Standing::Inconclusive, Standing::Inconclusive, false),
        (cell("b", "1.20", Failed), Standing::Failing, Standing::Failing, false),
        (cell("b", "1.20", Error), Standing::Inconclusive, Standing::Inconclusive, false),
    ] {
        let results = beside_a_pass(other.clone());
        assert_eq!(verdict(&results), lenient, "{other:?}");
        assert_eq!(Report::new(&results, &[]).support.caveats.len(), usize::from(caveat), "{other:?}");
        assert_eq!(verdict(&Results { strict: true, ..results }), strict, "{other:?}");
    }
}

#[test]
fn a_version_on_which_nothing_passed_is_not_supported() {
    for (status, expected) in
        [(Skipped, Standing::Untested), (KnownFailure, Standing::Untested), (Unavailable, Standing::Unavailable)]
    {
        assert_eq!(verdict(&run(vec![cell("a", "1.20", status)])), expected);
    }
}

#[test]
fn part_of_a_plan_supports_nothing() {
    let whole = run(vec![cell("a", "1.20", Passed)]);
    let shard = "1/2".parse().unwrap();
    assert_eq!(verdict(&Results { shard: Some(shard), ..whole.clone() }), Standing::Inconclusive);
    assert_eq!(verdict(&Results { missing_shards: vec![shard], ..whole.clone() }), Standing::Inconclusive);
    assert_eq!(verdict(&Results { shard: "1/1".parse().ok(), ..whole }), Standing::Supported);
}

#[test]
fn the_range_never_spans_a_version_that_did_not_earn_it() {
    let mut cells = ["1.15", "1.16", "1.17", "1.20", "1.21", "1.23.4", "1.25"].map(|it| cell("a", it, Passed)).to_vec();
    cells.extend([cell("a", "1.18", Failed), cell("a", "1.19", Unavailable)]);
    let results = run(cells);
    let report = Report::new(&results, &[]);
    assert_eq!(report.support.ranges_by_node(Standing::Supported).1, "1.15–1.17, 1.20–1.21, 1.23.4, 1.25");

    let badge = badge::render(&report);
    let badge = roxmltree::Document::parse(&badge).unwrap();
    let label = "Kubernetes: 1.15–1.17, 1.20–1.21, 1.23.4, 1.25 (simulated nodes) · 1.18 failing";
    assert_eq!(badge.root_element().attribute("aria-label"), Some(label));
}

#[test]
fn the_summary_names_what_is_not_supported_and_what_was_simulated() {
    let real = CellResult { node: Some(NodeKind::Real), ..cell("a", "1.22", Passed) };
    let results =
        run(vec![cell("a", "1.18", Failed), cell("a", "1.19", Error), cell("a", "1.20", Passed), real.clone()]);
    let support = Report::new(&results, &[]).support;
    let others: Vec<_> = support.others().into_iter().map(|(it, range)| (it.name(), it.looks_like(), range)).collect();
    assert_eq!(others, [("failing", Failed, "1.18".into()), ("inconclusive", Error, "1.19".into())]);
    assert_has(&support.simulation().unwrap(), "1.18–1.20 ran on real API servers with a simulated node");
    assert_eq!(Report::new(&run(vec![real]), &[]).support.simulation(), None);

    let headline = |results: Results| Report::new(&results, &[]).support.headline().to_string();
    let failed = run(vec![cell("a", "1.18", Failed)]);
    assert_has(&headline(Results { shard: "1/2".parse().ok(), ..failed.clone() }), "only part of the plan");
    assert_eq!(headline(failed), "No Kubernetes version is shown to be supported");
}

#[test]
fn one_fault_is_one_cause_whatever_its_version_port_namespace_and_time() {
    let results = run(vec![
        failure("a", "1.20", "1.20.2 at 127.0.0.1:4001 refused kubematrix-ffffff after 1.5s"),
        failure("a", "1.21", "1.21.2 at 127.0.0.1:39002 refused kubematrix-ffffff after 20ms"),
        failure("b", "1.20", "1.20.2 at 127.0.0.1:4001 refused kubematrix-0a1b2c after 2s"),
        failure("c", "1.20", "exited with 1"),
        failure("c", "1.21", "exited with 2"),
    ]);
    let places: Vec<String> = causes::group(&results).iter().map(|cause| cause.places().join("; ")).collect();
    assert_eq!(places, ["a on 1.20–1.21; b on 1.20", "c on 1.20", "c on 1.21"]);
}

#[test]
fn deprecations_are_ordered_by_removal() {
    let warnings = [
        "v1 ComponentStatus is deprecated in v1.19+",
        "policy/v1beta1 PodSecurityPolicy is deprecated in v1.21+, unavailable in v1.25+",
        "extensions/v1beta1 Ingress is deprecated in v1.14+, unavailable in v1.22+; use networking.k8s.io/v1 Ingress",
        "unknown field \"spec.replica\"",
    ];
    let step = StepResult { warnings: warnings.map(String::from).to_vec(), ..StepResult::default() };
    let results = run(vec![CellResult { steps: vec![step], ..cell("a", "1.21", Passed) }]);
    let found: Vec<_> = deprecations::by_removal(&results)
        .iter()
        .flat_map(|removal| removal.warnings.keys().map(|warning| (removal.heading(), warning.clone())))
        .collect();
    let expected = [("Removed in 1.22", 2), ("Removed in 1.25", 1), ("No removal announced", 0)];
    assert_eq!(found, expected.map(|(heading, at)| (heading.to_owned(), warnings[at].to_owned())));
}

#[test]
fn a_filtered_run_passes_but_supports_nothing() {
    let results = Results { filtered: true, ..run(vec![cell("a", "1.20", Passed)]) };
    assert_eq!(verdict(&results), Standing::Passing);
    assert_has(&Report::new(&results, &[]).support.headline().to_string(), "Support is unknown: only some scenarios");
}

#[test]
fn the_headline_and_the_badge_say_what_was_shown() {
    let real = CellResult { node: Some(NodeKind::Real), ..cell("a", "1.22", Passed) };
    let simulated = cell("a", "1.20", Passed);
    let unrun = CellResult { reason: Some(Reason::NeedsContainers), ..cell("b", "1.20", Skipped) };
    for (cells, headline, badge) in [
        (vec![real.clone()], "Supported on Kubernetes 1.22", "1.22"),
        (
            vec![simulated.clone()],
            "Supported on Kubernetes 1.20 with simulated nodes, where no image ran",
            "1.20 (simulated nodes)",
        ),
        (
            vec![simulated.clone(), real],
            "Supported on Kubernetes 1.22, and on 1.20 with simulated nodes, where no image ran",
            "1.22; 1.20 (simulated nodes)",
        ),
        (
            vec![CellResult { node: Some(NodeKind::Absent), ..simulated.clone() }],
            "Supported on Kubernetes 1.20 with no nodes, where no image ran",
            "1.20 (no nodes)",
        ),
        (
            vec![simulated.clone(), cell("a", "1.21", Failed)],
            "Supported on Kubernetes 1.20 with simulated nodes, where no image ran; failing on 1.21",
            "1.20 (simulated nodes) · 1.21 failing",
        ),
        (
            vec![simulated, unrun],
            "Partly tested on Kubernetes 1.20 with simulated nodes, where no image ran",
            "partly tested on 1.20 (simulated nodes)",
        ),
    ] {
        let results = run(cells);
        let report = Report::new(&results, &[]);
        assert_has(&markdown::render(&report), &format!("## {headline}\n"));
        assert_has(&html::render(&report).unwrap(), &format!("<title>{headline}</title>"));
        assert_has(&badge::render(&report), &format!("<title>Kubernetes: {badge}</title>"));
    }
}
