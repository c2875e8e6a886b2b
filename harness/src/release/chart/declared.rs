//! The versions that a chart's `kubeVersion` allows. Helm evaluates it, with the library that it enforces it with.

use std::fs;

use anyhow::Result;
use kubematrix_core::catalog;
use kubematrix_core::diagnostic::{InputError, shown};
use kubematrix_core::version::{OLDEST_MINOR, Version, Wanted};
use serde_json::json;

use super::Chart;

const TEMPLATE: &str = "kind: Answer\nallowed:\n\
    {{- range .Values.versions }}{{ if semverCompare $.Values.constraint . }}\n- {{ . }}{{ end }}{{ end }}\n";

impl Chart {
    /// The minors whose newest patch it allows.
    pub async fn declared_minors(&self) -> Result<Vec<Wanted>> {
        let newest = |minor| Version { minor, patch: 999 };
        let known: Vec<Version> = (OLDEST_MINOR..=catalog::newest_minor()).map(newest).collect();
        let allowed = self.declared_among(&known).await?;
        if allowed.is_empty() {
            return Err(self
                .bad_constraint("allows no minor that can be run")
                .help("name the versions in --k8s")
                .into());
        }
        Ok(allowed.iter().map(|version| Wanted::minor(version.minor)).collect())
    }

    pub async fn declared_among(&self, versions: &[Version]) -> Result<Vec<Version>> {
        let constraint = self.kube_version.as_ref().ok_or_else(|| self.bad_constraint("is not set"))?;
        let question = tempfile::tempdir_in(&self.helm.dir)?;
        let file = |name: &str| question.path().join(name);
        fs::create_dir(file("templates"))?;
        fs::write(file("Chart.yaml"), "apiVersion: v2\nname: declared\nversion: 1.0.0\n")?;
        fs::write(file("values.yaml"), json!({"constraint": constraint, "versions": versions}).to_string())?;
        fs::write(file("templates/answer.yaml"), TEMPLATE)?;
        let answer = self.helm.on_chart(question.path(), &["template"]).await?;
        let answer =
            answer.printed_or(|_| self.bad_constraint(&format!("is not a range of versions: {constraint}")))?;
        Ok(answer.lines().filter_map(|line| line.strip_prefix("- ")?.parse().ok()).collect())
    }

    fn bad_constraint(&self, why: &str) -> InputError {
        InputError::new(format!("{}: `kubeVersion` {why}", shown(&self.path.join("Chart.yaml"))))
    }
}
