//! What can be told of a command from its text.

use std::path::{Path, PathBuf};

use super::verbs::Verb;
use super::{CommandLine, Late, Vars};
use crate::diagnostic::InputError;
use crate::shell::{self, ShellText};
use crate::yaml::Node;

/// The command as one text, as far as it is known.
pub(super) fn text(line: &Late<CommandLine>) -> String {
    match line {
        Late::Known(line) => match &**line {
            CommandLine::Shell(text) => text.clone(),
            CommandLine::Argv(words) => crate::text::shell_line(words),
        },
        Late::Later(words) => crate::text::shell_line(words.items().iter().filter_map(Node::spelling)),
    }
}

/// The files that a command's words name, and the paths that it spells out although they do not exist yet.
pub(super) fn files(text: &str, working_dir: &Path, scenario_dir: &Path, root_dir: &Path) -> Vec<PathBuf> {
    let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
    let path = |word: &String| {
        let word = word.trim_end_matches(';');
        let word = word.strip_prefix('-').and_then(|flag| flag.split_once('=')).map_or(word, |(_, value)| value);
        let below = |name: &str| {
            word.strip_prefix(&format!("${name}/")).or_else(|| word.strip_prefix(&format!("${{{name}}}/")))
        };
        match (below("ROOT_DIR"), below("SCENARIO_DIR")) {
            (Some(rest), _) => root_dir.join(rest),
            (_, Some(rest)) => scenario_dir.join(rest),
            _ => working_dir.join(word),
        }
    };
    let is_spelt_out = |word: &str| Path::new(word).starts_with(root_dir) && !Path::new(word).exists();
    words
        .iter()
        .map(|word| (word, path(word)))
        .filter(|(word, path)| path.is_file() || is_spelt_out(word))
        .map(|(_, path)| path)
        .collect()
}

pub(super) fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|found| found == word)
}

/// Finds the slips in a step's command. Returns those that may have an honest meaning, and refuses the others.
pub(super) fn slips(verb: Verb, step: &Node, vars: &Vars) -> Result<Vec<InputError>, InputError> {
    let Some(command) = verb.shell_text().and_then(|key| step.get(key)) else { return Ok(Vec::new()) };
    let Some(text) = command.text() else {
        let words: Vec<&str> = command.items().iter().filter_map(Node::spelling).collect();
        let lenient = shell::lenient_shell(&words).filter(|_| verb != Verb::Start);
        let warning = shell::operator_among(&words).or(lenient);
        return Ok(warning.map(|warning| warning.or_at(&command.span)).into_iter().collect());
    };
    let shell = ShellText::parse(text);
    if shell.has_only_comments() {
        let error = command.span.error("the command is nothing but a comment");
        return Err(error.help("begin text of several lines with `|`"));
    }
    let mut warnings = unexpanded_variables(verb, step, &shell, vars).map_err(|error| error.or_at(&command.span))?;
    warnings.extend(shell::folded_line(&shell, command.span.text()));
    warnings.extend(shell.unwatched_negation());
    // A program that is started often waits only so that it can be stopped.
    if verb != Verb::Start {
        warnings.extend(shell.ignored_jobs());
        warnings.extend(shell.lost_failures());
    }
    Ok(warnings.into_iter().map(|warning| warning.or_at(&command.span)).collect())
}

/// The scenario's variables are not expanded in shell text, and the shell has them under other names.
fn unexpanded_variables(
    verb: Verb,
    step: &Node,
    shell: &ShellText,
    vars: &Vars,
) -> Result<Vec<InputError>, InputError> {
    let mut warnings = Vec::new();
    let free = shell.free_variables();
    for (name, in_environment) in vars.names() {
        // A name in capitals may come from the environment. If it does not, bash says so.
        let is_given = step.get("env").is_some_and(|env| env.is_later() || env.get(name).is_some());
        if is_given || !name.contains(char::is_lowercase) {
            continue;
        }
        let help = match verb {
            Verb::Exec => "give the command as a list of arguments, in which it is".to_owned(),
            _ => format!("write `${in_environment}`, outside single quotes"),
        };
        if let Some((_, spelt)) = free.iter().find(|(used, _)| *used == name) {
            return Err(InputError::new(format!("`{spelt}` is not expanded in shell text")).help(help));
        }
        let fills_it_in = free.iter().any(|(used, _)| *used == in_environment);
        if !fills_it_in && shell.quotes_variable(name) {
            warnings.push(InputError::new(format!("`${{{name}}}` stays as it is in shell text")).help(help));
        }
    }
    Ok(warnings)
}
