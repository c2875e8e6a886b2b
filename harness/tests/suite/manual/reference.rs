//! The pages that are generated from the code. With `KUBEMATRIX_WRITE_DOCS=1` these tests write them.

use std::fs;

use clap::{Arg, Command, ValueEnum};
use kubematrix_core::release::FindingType;
use regex::Regex;
use walkdir::WalkDir;

use crate::support::repository;

fn assert_current(name: &str, page: &str) {
    let path = repository().join("docs/reference").join(name);
    if std::env::var_os("KUBEMATRIX_WRITE_DOCS").is_some_and(|value| value == "1") {
        fs::write(&path, page).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == page, "{name} is stale; run this test with KUBEMATRIX_WRITE_DOCS=1");
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn row(argument: &Arg) -> String {
    let mut words = Vec::from_iter(argument.get_long().map(|name| format!("--{name}")));
    if argument.get_action().takes_values() {
        let named = argument.get_value_names().map(|names| names[0].to_string());
        words.push(named.unwrap_or(argument.get_id().as_str().to_uppercase()));
    }
    let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let choices: Vec<String> = argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
    if argument.get_action().takes_values() && (1..10).contains(&choices.len()) {
        meaning += &format!(" [one of: {}]", choices.join(", "));
    }
    if let Some(default) = argument.get_default_values().first().filter(|_| argument.get_action().takes_values()) {
        meaning += &format!(" [default: {}]", default.display());
    }
    format!("| `{}` | {} |\n", words.join(" "), cell(meaning.trim()))
}

fn table(command: &Command) -> String {
    let rows: String = command.get_arguments().filter(|argument| !argument.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

#[test]
fn the_table_of_flags_is_current() {
    let program = kubematrix::cli::definition();
    let mut page =
        format!("# Flags\n\nThis page is generated from the code. Every command takes these:\n{}", table(&program));
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
        page += &format!("\n## {}\n\n{}.\n{}", command.get_name(), command.get_about().unwrap(), table(command));
    }
    assert_current("flags.md", &page);
}

#[test]
fn the_table_of_findings_is_current() {
    let mut page =
        "# Findings\n\nThis page is generated from the code. It lists what [`check`](../check.md) can find.\n\n\
                    | Finding | Meaning | Verdict |\n|---|---|---|\n"
            .to_owned();
    for kind in FindingType::value_variants() {
        let meaning = kind.to_possible_value().unwrap().get_help().unwrap().to_string();
        page += &format!("| `{}` | {}. | `{}` |\n", kind.name(), cell(&meaning), kind.weight().name());
    }
    assert_current("findings.md", &page);
}

/// What GitHub makes of each heading of a page.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    headings
        .map(|heading| heading.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let mut pages = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| repository().join(name)).to_vec();
    pages.extend(WalkDir::new(repository().join("docs")).into_iter().map(|entry| entry.unwrap().into_path()));
    let mut broken = Vec::new();
    for page in pages.iter().filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        for found in link.captures_iter(&fs::read_to_string(page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |anchor: regex::Match<'_>| {
                anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.as_str().into())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
