use kubematrix_core::results::Status;

use super::browser::Browser;
use super::*;

const NAME: &str = "<script>a|b]]>";
const MISBEHAVES: &str = r#"
steps:
  - name: <script>document.title = 1</script>
    run: printf '<img src="http://127.0.0.1:9/x"> ]]> | \033[31mred\033[0m \0 \377 end\n'; exit 7
"#;
const PRINTED: &str = "<img src=\"http://127.0.0.1:9/x\"> ]]> | red ␀ \u{fffd} end";

#[test]
fn the_second_night_leads_with_its_regression_and_keeps_text_as_text() {
    let elsewhere = "kubernetes: '..1.21'\nsteps: [{run: 'true'}]";
    let project = project(
        "1.22",
        "[versions.'1.22']\nbackends = ['kind']",
        &[(NAME, PASSES), ("old", elsewhere), ("steady", PASSES)],
    );
    let night = "NIGHTLY_OUT=out NIGHTLY_BACKENDS='..1.21=kind >=1.22=process' ci/nightly";
    project.shell(0, night);
    assert_has(&project.read("out/site/summary.md"), "## Supported on Kubernetes 1.22 with simulated nodes");

    project.file(&format!("scenarios/{NAME}/scenario.yaml"), MISBEHAVES);
    project.file("out/history/damaged.json", "{\"formatVersion\": 1, \"plan");
    assert_has(&project.shell(1, night), "skipping a history file: out/history/damaged.json:1");
    assert_eq!(fs::read_dir(project.path("out/history")).unwrap().count(), 3);

    let summary = project.read("out/site/summary.md");
    let first_item = summary.lines().find(|line| line.starts_with("- ")).unwrap();
    assert_has(first_item, "- **newly failing** &lt;script&gt;a\\|b\\]\\]&gt; on 1.22: step");
    assert_has(&summary, "No longer supported: 1.22.");

    let xml = project.read("out/site/junit.xml");
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let tagged = |tag| junit.descendants().filter(move |node| node.has_tag_name(tag));
    let cells = project.results("out/site").cells;
    let with = |status| cells.iter().filter(|cell| cell.status == status).count();
    let counts = ["testcase", "failure", "skipped", "error"].map(|tag| tagged(tag).count());
    assert_eq!(counts, [cells.len(), with(Status::Failed), with(Status::Skipped), with(Status::Error)]);
    assert_eq!(counts, [3, 1, 1, 0]);
    let failure = tagged("failure").next().unwrap();
    assert_eq!(failure.parent().unwrap().attribute("name"), Some(NAME));
    assert_has(failure.text().unwrap(), PRINTED);

    let mut browser = Browser::open(&project.path("out/site/index.html"));
    assert_eq!(browser.evaluate("document.querySelector('section .mark').innerText"), "✗ newly failing");
    assert_eq!(browser.evaluate("document.querySelector('section strong').innerText"), NAME);
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length"), 0);
    browser.click("#changes a");
    let panel = browser.evaluate("document.querySelector('.panel:target').innerText");
    assert_has(panel.as_str().unwrap(), PRINTED);
    assert_has(panel.as_str().unwrap(), "1 passed, 1 failed");
    assert_eq!(browser.requests().len(), 1, "{:?}", browser.requests());
}

/// The two files hold made-up cells as the first release stored them. They never change.
#[test]
fn results_of_format_1_give_a_page_that_works_without_scripts_or_network() {
    let project = project("1.22", "", &[]);
    project.file("results.json", shipped("harness/tests/data/results-format-1.json"));
    project.file("history/earlier.json", shipped("harness/tests/data/history-format-1.json"));
    let printed = project.shell(1, "kubematrix report results.json --history history");
    assert!(!printed.contains("warning"), "{printed}");
    let mut browser = Browser::open(&project.path("reports/index.html"));
    assert_has(&browser.text(), "newly failing");
    assert_has(&browser.text(), "Removed in 1.22");

    let mut backgrounds = Vec::new();
    for (width, scheme) in [(1280, "light"), (360, "dark")] {
        browser.resize(width, 800);
        browser.prefer(scheme);
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");

        assert!(!browser.text().contains("Reproduce"));
        browser.click(".grid a.failed");
        let panel = browser.evaluate("document.querySelector('.panel:target').innerText");
        for part in ["Reproduce", "kubematrix run", "Steps", "readyReplicas", "simulated node"] {
            assert_has(panel.as_str().unwrap(), part);
            assert_has(&browser.text(), part);
        }
        browser.click(".panel:target .close");
        assert!(!browser.text().contains("Reproduce"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);

    browser.click("#only-failures");
    let rows_shown = "[...document.querySelectorAll('.grid tbody tr')].filter(row => row.checkVisibility()).length";
    assert_eq!(browser.evaluate(rows_shown), 1);
    assert!(matches!(browser.requests()[..], [only] if only.ends_with("/index.html")), "{:?}", browser.requests());
}
