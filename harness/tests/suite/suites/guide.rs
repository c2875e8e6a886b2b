use std::fs;

use super::operator;
use crate::support::repository;

/// Each command of the guide has to print the lines that follow it there.
#[test]
fn the_guide_to_an_operators_tests_shows_what_happens() {
    let guide = fs::read_to_string(repository().join("docs/guides/operator-tests.md")).unwrap();
    let project = operator();
    fs::remove_file(project.path("matrix.toml")).unwrap();
    let mut commands = 0;
    for block in guide.split("```console\n$ kubematrix ").skip(1) {
        let mut lines = block.split("```").next().unwrap().lines();
        let words = shlex::split(lines.next().unwrap()).unwrap();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let ran = project.run(&words);
        for line in lines {
            assert!(ran.stdout.contains(line), "no {line:?} in:\n{}\n{}", ran.stdout, ran.stderr);
        }
        let is_envtest = words.contains(&"--envtest");
        assert_eq!(ran.boots(), usize::from(!is_envtest), "{}", ran.stderr);
        assert_eq!(ran.stdout.contains("; no node on 1.2"), is_envtest, "{}", ran.stdout);
        let artifacts = ran.cells()[0]["artifacts"].as_str().unwrap_or("none");
        assert_eq!(project.path(&format!("reports/{artifacts}/suite/files/cover.out")).exists(), is_envtest);
        commands += 1;
    }
    assert_eq!(commands, 3);
    project.assert_nothing_is_left();
}
