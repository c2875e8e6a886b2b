//! Keeps an earlier run's verdict from passing for that of a command which ends early.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ArgMatches;
use kubematrix_core::report;

/// The commands whose `--out` gets one run's reports, each with the folder that it has by default.
const WRITERS: [(&str, Option<&str>); 4] =
    [("matrix", Some("reports")), ("run", Some("reports")), ("suite", Some("reports")), ("check", None)];

/// Marks the results in the command's `--out` as superseded. A run that gets as far as its cells then replaces them.
pub fn supersede(matches: &ArgMatches) -> anyhow::Result<()> {
    let Some((name, flags)) = matches.subcommand() else { return Ok(()) };
    // Under `--only-failed` the folder is the command's input.
    let reads_it = matches!(flags.try_get_one::<bool>("only_failed"), Ok(Some(true)));
    match flags.try_get_one::<PathBuf>("out") {
        Ok(Some(out)) if !reads_it && WRITERS.iter().any(|(writer, _)| *writer == name) => report::supersede(out),
        _ => Ok(()),
    }
}

/// The same for a command line that was refused, of which only the words are known.
pub fn supersede_by_words(words: &[OsString]) -> anyhow::Result<()> {
    let words: Vec<_> = words.iter().skip(1).take_while(|word| *word != "--").map(|it| it.to_string_lossy()).collect();
    let (mut command, mut out, mut previous) = (None, None, "");
    for word in &words {
        if command.is_none() && !word.starts_with('-') && previous != "--config" {
            command = Some(word);
        }
        let value = if previous == "--out" { Some(&**word) } else { word.strip_prefix("--out=") };
        out = value.or(out);
        previous = word;
    }
    let writer = WRITERS.iter().find(|(writer, _)| command.is_some_and(|command| command == writer));
    match writer.and_then(|(_, default)| out.or(*default)) {
        Some(out) if !words.iter().any(|word| word == "--only-failed") => report::supersede(out.as_ref()),
        _ => Ok(()),
    }
}
