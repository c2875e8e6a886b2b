//! Runs a version's own kubectl on objects, and reads its complaints.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kubematrix_core::diagnostic::Source;
use kubematrix_core::release::{Field, Segment};
use kubematrix_core::text::last_lines;
use regex::Regex;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::Instant;

use super::write::{Cause, without_excerpt};
use crate::host::Program;
use crate::tools::Shell;

const RUN_LIMIT: Duration = Duration::from_secs(120);

pub struct Kubectl<'a>(pub &'a Shell<'a>);

impl Kubectl<'_> {
    /// Applies objects on the client's side. Gives the causes if any was refused, which are exact for a single one.
    pub async fn apply(&self, bodies: &[&Value]) -> Result<Vec<Cause>> {
        Ok(self.run(&["apply", "--validate=false"], bodies).await?.map_or_else(Vec::new, |said| refusal(&said)))
    }

    /// What kubectl's validation says against the objects, each with the index of its object.
    pub async fn validate(&self, bodies: &[&Value]) -> Result<Vec<(usize, Cause)>> {
        let Some(said) = self.run(&["create", "--dry-run=true"], bodies).await? else { return Ok(Vec::new()) };
        // An object that cannot even be decoded is left to the server, which says why.
        ensure!(said.contains(".json"), "kubectl could not validate:\n{}", last_lines(&said, 10));
        Ok(complaints(&said))
    }

    /// What plain `kubectl apply` says against an object, if it fails.
    pub async fn apply_plainly(&self, namespace: &str, body: Value) -> Result<Option<String>> {
        self.run(&["apply", "--namespace", namespace], &[&body]).await
    }

    /// Why kubectl cannot read a file as it is written, if it cannot. Older ones take all that begins with `{` for JSON.
    pub async fn misreads(&self, file: &Source) -> Result<Option<String>> {
        let mut values = serde_json::Deserializer::from_str(&file.text).into_iter::<IgnoredAny>();
        if !file.text.trim_start().starts_with('{') || values.all(|value| value.is_ok()) {
            return Ok(None);
        }
        let copy = self.0.write("file", &file.text)?;
        let mut command = self.0.kubectl("default")?;
        command.current_dir(copy.with_file_name("."));
        command.args(["annotate", "--local", "--overwrite", "--output=name", "--filename=file", "a=b"]);
        let finished = Program::start(&mut command, self.0.dir())?.finish(Instant::now() + RUN_LIMIT).await?;
        let said = finished.stderr.text();
        Ok(said.split_once("error parsing file: ").map(|(_, why)| why.trim().to_owned()))
    }

    /// What kubectl printed, if it failed. Each object has a file named by its index, so that errors name it.
    async fn run(&self, arguments: &[&str], bodies: &[&Value]) -> Result<Option<String>> {
        let folder = tempfile::tempdir_in(self.0.dir())?;
        for (index, body) in bodies.iter().enumerate() {
            std::fs::write(folder.path().join(format!("{index:07}.json")), body.to_string())?;
        }
        let mut command = self.0.kubectl("default")?;
        command.current_dir(folder.path()).args(arguments).args(["--output=name", "--filename=."]);
        let deadline = Instant::now() + RUN_LIMIT + Duration::from_secs(bodies.len() as u64);
        let finished = Program::start(&mut command, self.0.dir())?.finish(deadline).await?;
        finished.status.and_then(|status| status.code()).with_context(|| format!("kubectl {} hung", arguments[0]))?;
        Ok((!finished.succeeded()).then(|| finished.stderr.text()))
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a valid pattern")
}

fn complaints(said: &str) -> Vec<(usize, Cause)> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"error validating "(\d+)\.json": (?:error validating data: )?(.*); if you choose"#));
    static NAMED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:unknown|missing required) field "([^"]*)""#));
    static UNTYPED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^unknown object type ".*" in (.*)"#));
    let mut found = Vec::new();
    for (_, [index, all]) in LINE.captures_iter(said).map(|line| line.extract()) {
        let all = all.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(all);
        let all =
            all.replace(", ValidationError(", "\nValidationError(").replace(", unknown object", "\nunknown object");
        for one in all.lines() {
            let typed = one.strip_prefix("ValidationError(").and_then(|rest| rest.split_once("): "));
            let untyped = UNTYPED.captures(one).map(|path| (path.extract::<1>().1[0], one));
            let (path, message) = typed.or(untyped).unwrap_or(("", one));
            // The path starts with the kind.
            let mut field = Field(Field::parse(path).0.into_iter().skip(1).collect());
            field.0.extend(NAMED.captures(message).map(|name| Segment::Key(name[1].into())));
            found.extend(index.parse().map(|index| (index, (Some(field), message.into()))));
        }
    }
    found
}

/// The causes in the error of applying one object. It leaves out the patch that kubectl prints, which may hold secrets.
fn refusal(said: &str) -> Vec<Cause> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)^.*for: "\d+\.json": (error when patching "\d+\.json": )?"#));
    let lines: Vec<&str> = said.lines().filter(|line| !line.starts_with("Warning: ")).collect();
    let said = lines.join("\n");
    let said = START.replace(&said, "");
    let Some((_, invalid)) = said.split_once(" is invalid: ") else {
        return vec![(None, without_excerpt(&said).into())];
    };
    let cause = |text: &str| match text.split_once(": ").filter(|(field, _)| !field.contains(' ')) {
        Some((field, message)) => (Some(Field::parse(field)), message.into()),
        None => (None, text.into()),
    };
    invalid.strip_prefix("\n* ").unwrap_or(invalid).split("\n* ").map(cause).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown((field, message): &Cause) -> String {
        format!("{}|{message}", field.clone().unwrap_or_default())
    }

    #[test]
    fn every_complaint_is_given_its_object_and_field() {
        let said = r#"error validating "0000002.json": error validating data: [ValidationError(Service.spec.ports[0]): unknown field "a.b" in Port, unknown object type "nil" in Service.metadata.labels.x]; if you choose to ignore
error: error validating "0000010.json": error validating data: ValidationError(Job.spec.x): invalid type for X; if you choose to ignore"#;
        let found: Vec<_> = complaints(said).iter().map(|(at, cause)| format!("{at} {}", shown(cause))).collect();
        let expected = [
            r#"2 spec.ports[0][a.b]|unknown field "a.b" in Port"#,
            r#"2 metadata.labels.x|unknown object type "nil" in Service.metadata.labels.x"#,
            "10 spec.x|invalid type for X",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_refusal_keeps_its_causes_and_loses_the_patch() {
        let causes = |said: &str| refusal(said).iter().map(shown).collect::<Vec<_>>();
        let several = "Warning: old\nThe Job \"a\" is invalid: \n* spec.a: Required value\n* spec.b[0]: Forbidden: no";
        assert_eq!(causes(several), ["spec.a|Required value", "spec.b[0]|Forbidden: no"]);
        let with_patch =
            "Error from server: error when applying patch:\n{\"data\":\"hunter2\"}\nfor: \"0000000.json\": no";
        assert_eq!(causes(with_patch), ["|no"]);
    }
}
