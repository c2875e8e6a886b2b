use indexmap::IndexMap;

use super::*;
use crate::release::FindingType;
use crate::results::Reason;

fn unrun(minor: u32, optional: bool) -> CellResult {
    let cell = CellResult::unrun("check", Wanted::minor(minor), IndexMap::new());
    CellResult { subject: "check a.yaml".into(), optional, ..cell }
}

fn checked(minor: u32, findings: &[(FindingType, &str)], allowed: &[FindingType]) -> CellResult {
    let mut assessment = Assessment { phases: vec![PhaseResult::default()], ..Assessment::default() };
    for &(kind, object) in findings {
        let finding = Finding::new(kind, object.into(), "a, b:c.yaml".into(), "100% <bad> ]]> \0\n::error::injected");
        assessment.findings.push(Finding { line: 7, field: Some("spec.x".into()), ..finding });
    }
    assessment.conclude(allowed);
    let (status, reason) = match assessment.verdict {
        Verdict::Works => (Status::Passed, None),
        Verdict::Unknown => (Status::Error, Some(Reason::Inconclusive)),
        Verdict::Degraded | Verdict::Fails => (Status::Failed, None),
    };
    CellResult { status, reason, checks: vec![assessment], ..unrun(minor, false) }
}

fn unavailable(minor: u32, optional: bool) -> CellResult {
    CellResult { status: Status::Unavailable, message: "no source".into(), ..unrun(minor, optional) }
}

fn results(cells: Vec<CellResult>) -> Results {
    Results { complete: true, ..Results::begun(String::new(), jiff::Timestamp::UNIX_EPOCH, cells) }
}

fn mixed(format: Format) -> String {
    use FindingType::{ClientValidation, Deprecated, FieldDropped, Rejected};
    let dropped = [(ClientValidation, "Job/a"), (FieldDropped, "Job/a")];
    let results = results(vec![
        checked(16, &dropped, &[]),
        checked(17, &dropped, &[]),
        checked(18, &[(FieldDropped, "Job/a"), (Rejected, "Service/dex")], &[]),
        unavailable(19, true),
        checked(20, &[(Deprecated, "Job/a")], &[]),
        checked(21, &[(FieldDropped, "Job/a")], &[FieldDropped]),
    ]);
    render(&Entry::all(&results, false), &Look { format, colour: false, started_at: results.started_at }).unwrap()
}

#[test]
fn the_sentence_groups_versions_by_their_worst_finding() {
    let expected = "works on 1.20–1.21; 1.16–1.17 drop fields of Job/a, and kubectl refuses the input; \
                    1.18 rejects Service/dex; 1.19 is unavailable";
    assert!(mixed(Format::Text).ends_with(&format!("\n{expected}\n")));
}

#[test]
fn the_last_line_does_not_say_works_if_another_row_fails() {
    let row = |name: &str, findings| CellResult { scenario: name.into(), ..checked(22, findings, &[]) };
    let results = results(vec![row("a", &[(FindingType::Rejected, "Service/dex")]), row("b", &[])]);
    assert_eq!(sentence(&Entry::all(&results, true)), "works on 1.22 (b)\n1.22 rejects Service/dex (a)");
}

#[test]
fn only_what_was_checked_and_works_exits_0() {
    let fine = || checked(20, &[], &[]);
    let unknown = |optional| CellResult { optional, ..checked(21, &[(FindingType::MissingCrd, "Urn/a")], &[]) };
    let other_row = CellResult { scenario: "other".into(), ..unknown(true) };
    for (cells, exit) in [
        (vec![fine(), unavailable(19, true)], Exit::Fine),
        (vec![fine(), unavailable(19, false)], Exit::Broken),
        (vec![unavailable(19, true)], Exit::Broken),
        (vec![fine(), unknown(false)], Exit::Broken),
        (vec![fine(), unknown(true)], Exit::Fine),
        (vec![fine(), other_row], Exit::Broken),
        (vec![fine(), unrun(19, true)], Exit::Broken),
        (vec![unknown(false), checked(22, &[(FindingType::ClientValidation, "Job/a")], &[])], Exit::Failed),
    ] {
        assert_eq!(results(cells.clone()).exit(), exit, "{cells:#?}");
    }
}

#[test]
fn every_format_shows_a_findings_object_whole() {
    let mut cell = checked(22, &[(FindingType::CrdIncompatible, "CustomResourceDefinition/a")], &[]);
    cell.checks[0].findings[0].example = Some(format!("kind: Vase\nspec: {}\nend: here\n", "a".repeat(900)));
    let results = results(vec![cell]);
    for format in [Format::Text, Format::Json, Format::Junit, Format::Github] {
        let look = Look { format, colour: false, started_at: results.started_at };
        let shown = render(&Entry::all(&results, false), &look).unwrap();
        assert!(shown.contains(&"a".repeat(900)) && shown.contains("end: here"), "{shown}");
    }
}

#[test]
fn users_text_stays_text_in_annotations_and_xml() {
    let first = "::error file=a%2C b%3Ac.yaml,line=7,title=rejected on Kubernetes 1.18::\
                 Service/dex spec.x: 100%25 <bad> ]]> ␀%0A::error::injected";
    assert_eq!(mixed(Format::Github).lines().next(), Some(first));

    let xml = mixed(Format::Junit);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let tags = |name: &str| document.descendants().filter(|node| node.has_tag_name(name)).count();
    assert_eq!([tags("testsuite"), tags("failure"), tags("skipped"), tags("error")], [6, 7, 1, 0]);
}
