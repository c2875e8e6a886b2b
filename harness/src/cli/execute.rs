//! From a plan to its reports: what `matrix`, `run`, `check`, `suite` and `bisect` share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use kubematrix_core::diagnostic::shown;
use kubematrix_core::plan::{Cell, Plan};
use kubematrix_core::redact::{KNOWN, MASK, Redactor};
use kubematrix_core::report;
use kubematrix_core::results::{CellResult, Results, Shard};
use kubematrix_core::scenario::{Name, Overrides};
use kubematrix_core::suite::Choice;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::prepare::prepare;
use super::progress::{Detail, Progress};
use super::project::Snapshot;
use super::repro::{Repro, Repros};
use super::say;
use super::session::Session;
use crate::cluster::Context;
use crate::host::threads;
use crate::resolve::Assignment;
use crate::runner::events::{Event, Events};
use crate::runner::pool::Pool;
use crate::runner::{self, Job, artifacts};

pub struct Execution {
    pub options: runner::Options,
    pub overrides: Overrides,
    pub shard: Option<Shard>,
    pub strict: bool,
    /// Whether it is less than the whole matrix, beyond what the plan knows.
    pub filtered: bool,
    pub detail: Detail,
    /// `--only-failed`: the results that this run's are merged into.
    pub earlier: Option<Results>,
    /// `--test`.
    pub tests: Vec<String>,
    /// Whether `prepare` has been run already.
    pub is_prepared: bool,
    /// Whether the results may be merged with others, and so have to say what state of the project they are of.
    pub records_project: bool,
    pool: Pool,
    events: UnboundedReceiver<Event>,
}

/// The cells of a plan that can run, and what their results are written with.
struct Batch {
    jobs: Vec<Job>,
    /// One for each cell of the plan.
    repros: Vec<Repro>,
    /// Those of all its cells. What one has shown to be a secret also stands in the command of every other.
    secrets: Redactor,
}

impl Execution {
    pub fn new(session: &Session, out: PathBuf, overrides: Overrides, jobs: Option<usize>, warm: bool) -> Self {
        let (sender, events) = Events::channel();
        let options = runner::Options { out, ..Default::default() };
        let pool = session.pool(sender, jobs, warm);
        Self {
            options,
            overrides,
            shard: None,
            strict: false,
            filtered: false,
            detail: Detail::Cells,
            earlier: None,
            tests: Vec::new(),
            is_prepared: false,
            records_project: true,
            pool,
            events,
        }
    }

    /// Runs the plan, writes the reports and prints the summary.
    pub async fn run(&mut self, session: &mut Session, plan: &Plan) -> Result<Results> {
        let results = self.run_quietly(session, plan).await?;
        session.note(&format!("{:>13} {}", "reports in", shown(&self.options.out)));
        say(&report::console::summary(&results, &self.options.out, console::colors_enabled()));
        Ok(results)
    }

    pub async fn run_quietly(&mut self, session: &mut Session, plan: &Plan) -> Result<Results> {
        let started = Instant::now();
        let snapshot = self.records_project.then(|| Snapshot::take(&session.context.config.root)).flatten();
        let earlier_state = self.earlier.as_ref().and_then(|earlier| earlier.project.as_ref());
        let mut written = earlier_state.map(|state| state.written.clone()).unwrap_or_default();
        let mut results = Results {
            project: snapshot.as_ref().map(|snapshot| snapshot.state(written.clone())),
            filtered: self.filtered || plan.filtered,
            ..begun(plan, self.shard, self.strict)
        };
        for cell in &mut results.cells {
            cell.part.clone_from(&self.tests);
        }
        self.discard_artifacts(&results);
        // However this run ends, the last one's green reports are gone.
        self.write(&results)?;
        self.warn_of_input(session, plan);

        let interrupt = session.interrupt.clone();
        let prepared = async {
            let assignments = session.resolver.plan(plan).await;
            results.passed_over = session.resolver.passed_over();
            results.passed_over.iter().for_each(|line| session.note(&format!("note: {line}")));
            let batch = self.batch(&session.context, plan, assignments, &mut results.cells);
            let mut scenarios: Vec<&str> = batch.jobs.iter().map(|job| job.blank.scenario.as_str()).collect();
            scenarios.dedup();
            let ready = if self.is_prepared { Ok(()) } else { prepare(session, &scenarios).await };
            (batch, ready)
        };
        match interrupt.run_until_cancelled(prepared).await {
            Some((batch, Ok(()))) => results.complete = self.run_batch(session, plan, &batch, &mut results),
            Some((batch, Err(error))) => {
                for job in &batch.jobs {
                    results.cells[job.cell].message = format!("{error:#}");
                }
            }
            None => {}
        }
        results.complete &= self.options.keep || !interrupt.is_cancelled();
        results.seconds = started.elapsed().as_secs_f64();
        if let Some(snapshot) = snapshot {
            written.extend(snapshot.written_since());
            results.project = Some(snapshot.state(written));
        }
        self.write(&results)
    }

    pub async fn close(mut self, session: &Session) {
        self.pool.close().await;
        while let Ok(event) = self.events.try_recv() {
            Progress::new(&session.bars, Detail::Cells, 0).show(&event, &[]);
        }
    }

    /// Removes the artifacts of the results that this run replaces.
    fn discard_artifacts(&self, results: &Results) {
        // Under `--only-failed` an earlier result may still stand, so its artifacts stay until its cell starts.
        if self.earlier.is_some() {
            return;
        }
        let out = &self.options.out;
        let replaced = report::read(&out.join("results.json")).map(|replaced| replaced.cells).unwrap_or_default();
        for folder in replaced.iter().filter_map(|cell| cell.artifacts.as_ref()) {
            report::remove_artifacts(folder, out);
        }
        for cell in &results.cells {
            artifacts::discard(cell, out);
        }
    }

    fn warn_of_input(&self, session: &Session, plan: &Plan) {
        for warning in &plan.warnings {
            session.note(&warning.render_warning(console::colors_enabled_stderr()));
        }
        for variable @ Name(name) in self.overrides.keys() {
            let is_declared = session.context.config.file.vars.contains_key(variable)
                || plan.cells.iter().any(|cell| cell.variant.scenario.declares(name));
            if !is_declared && !plan.cells.is_empty() {
                session.note(&format!("note: no `vars` or `axes` has `{name}`, which --var sets; is it spelt right?"));
            }
        }
    }

    /// Writes the reports, and returns the results that they show.
    fn write(&self, results: &Results) -> Result<Results> {
        let merged = merged(self.earlier.as_ref(), results);
        report::write(&merged, &self.options.out)?;
        Ok(merged)
    }

    /// Fills in the results of the cells that will not run, and returns the others.
    fn batch(&self, context: &Context, plan: &Plan, assignments: Vec<Assignment>, results: &mut [CellResult]) -> Batch {
        let repros = Repros::new(context, &self.options.out, &self.overrides, &self.tests);
        let mut batch = Batch { jobs: Vec::new(), repros: Vec::new(), secrets: Redactor::of_a_cell() };
        batch.secrets.hide_folder(context.workdir.path());
        for (index, (cell, assignment)) in plan.cells.iter().zip(assignments).enumerate() {
            let repro = repros.of(cell, assignment.as_ref().ok().map(|placement| &placement.spec));
            let is_new_row = index == 0 || !Arc::ptr_eq(&plan.cells[index - 1].variant, &cell.variant);
            if is_new_row && repro.has_given_words() {
                cell.variant.teach_secrets(&batch.secrets);
            }
            batch.repros.push(repro);
            match assignment {
                Err(obstacle) => results[index] = CellResult { part: self.tests.clone(), ..obstacle.result_of(cell) },
                Ok(placement) => {
                    let backend = placement.spec.backend;
                    results[index].backend = Some(backend.name().into());
                    results[index].node = Some(placement.spec.node());
                    let tests = if self.tests.is_empty() { Choice::All } else { Choice::Named(self.tests.clone()) };
                    batch.jobs.push(Job { cell: index, placement, blank: results[index].clone(), tests });
                }
            }
        }
        // Every scenario gets the `--var` that one of them puts into a Secret.
        for value in self.overrides.values().filter(|value| batch.secrets.redact(value) == MASK) {
            KNOWN.learn(value);
        }
        batch.spell_repros(results);
        batch
    }

    /// Saves results.json whenever a cell ends, before saying so. Returns whether every job had its turn.
    fn run_batch(&mut self, session: &Session, plan: &Plan, batch: &Batch, results: &mut Results) -> bool {
        let ended = CancellationToken::new();
        let (mut progress, mut finished) = (Progress::new(&session.bars, self.detail, batch.jobs.len()), 0);
        let running = async {
            let _ending = ended.drop_guard_ref();
            runner::run(&self.pool, plan, &batch.jobs, &self.options, &session.interrupt, &batch.secrets).await;
        };
        let reading = async {
            let mut events = Vec::new();
            loop {
                tokio::select! {
                    biased;
                    _ = self.events.recv_many(&mut events, usize::MAX) => {}
                    () = ended.cancelled() => break,
                    () = tokio::time::sleep_until(progress.silent_until().into()) => progress.break_silence(),
                }
                let mut has_news = false;
                for event in &events {
                    if let Event::CellFinished { cell, result, last } = event {
                        results.cells[*cell] = CellResult::clone(result);
                        finished += usize::from(*last);
                        has_news = true;
                    }
                }
                if has_news {
                    batch.spell_repros(&mut results.cells);
                    // The last write of the run reports a folder that cannot be written.
                    let _ = report::write_results(&merged(self.earlier.as_ref(), results), &self.options.out);
                }
                events.drain(..).for_each(|event| progress.show(&event, &results.cells));
            }
        };
        threads::both(running, reading);
        batch.spell_repros(&mut results.cells);
        finished == batch.jobs.len()
    }
}

impl Batch {
    fn spell_repros(&self, cells: &mut [CellResult]) {
        for (cell, repro) in cells.iter_mut().zip(&self.repros) {
            if cell.repro.is_empty() || repro.has_given_words() {
                cell.repro = repro.line(&self.secrets);
            }
        }
    }
}

/// The results of a plan of which no cell has had its turn.
pub fn begun(plan: &Plan, shard: Option<Shard>, strict: bool) -> Results {
    let cells = plan.cells.iter().map(Cell::unrun).collect();
    let results = Results::begun(plan.id.clone(), jiff::Timestamp::now(), cells);
    Results { content_id: Some(plan.content_id.clone()), shard, strict, filtered: plan.filtered, ..results }
}

fn merged(earlier: Option<&Results>, results: &Results) -> Results {
    earlier.map_or_else(|| results.clone(), |earlier| report::rerun(earlier, results))
}
