//! `assert`: watches until every document matches at once.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kubematrix_core::matcher::{Document, Rules, Stop, Tally};
use kubematrix_core::scenario::verbs::Assert;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::target::{self, Unread};
use super::{Call, Cell, Failure, Halt, Outcome, schemas};
use crate::api::{ApiError, Seen, segment};

/// How long the server gets to answer at the end of `holds`.
const LAST_LOOK: Duration = Duration::from_secs(10);

/// A document, and how the cluster stands against it.
struct Watched {
    document: Document,
    tally: Tally,
    /// Why the tally is not of the present, if it is not.
    unread: Option<Unread>,
    stop: Stop,
}

pub async fn run(cell: &Cell<'_>, call: &Call<'_>, assert: &Assert) -> Result<Outcome, Halt> {
    let rules = Rules { lists: assert.lists, count: *cell.value(&assert.count)?, cel: cell.value(&assert.cel)? };
    let (deadline, interrupt) = (call.deadline, call.interrupt.clone());
    let stop: Stop = Arc::new(move || Instant::now() > deadline || interrupt.is_cancelled());
    let value = cell.value(&assert.assert)?;
    let mut all = Vec::new();
    for node in cell.files().all_objects(&value, assert.recursive, assert.template.then_some(&cell.vars))? {
        let document = Document::read(&node, call.namespace, rules.clone())?;
        cell.secrets.learn_object(&document.expected);
        tracing::debug!("waiting for {} to match", document.query);
        let unread = Some(Unread::Unanswered);
        all.push(Watched { document, tally: Tally::default(), unread, stop: stop.clone() });
    }

    let api = cell.api();
    let observe = |(at, it): (usize, &Watched)| api.observe(it.document.query.clone()).map(move |seen| (at, seen));
    let mut news = futures::stream::select_all(all.iter().enumerate().map(observe).collect::<Vec<_>>());
    while !all.iter().all(Watched::is_satisfied) {
        let Ok(Some((at, seen))) = timeout_at(deadline, news.next()).await else {
            return Err(out_of_time(cell, call, &all).await);
        };
        all[at].take(cell, seen).await?;
    }

    tracing::debug!("the wait of `{}` ended: every document matches", call.name);

    if let Some(holds) = assert.holds {
        let until = Instant::now() + holds.0;
        if until > deadline {
            return Err(call.timed_out(Failure::new("it matched too late to be seen to hold")).into());
        }
        while let Ok(Some((at, seen))) = timeout_at(until, news.next()).await {
            all[at].hold(cell, seen).await?;
        }
        // A watch is just as silent when the server has stopped.
        for watched in &mut all {
            let listed = timeout(LAST_LOOK, api.select(&watched.document.query)).await;
            let listed =
                listed.map_err(|_| Halt::Broken("the API server did not answer at the end of `holds`".into()))?;
            watched.hold(cell, listed.map(|(_, objects)| Seen::All(objects))).await?;
        }
    }
    if rules.count == Some(0) {
        warn_of_missing_namespaces(cell, call, &all).await;
        for (object, field) in all.iter().filter_map(|it| it.tally.lacking_only_empty_values()) {
            cell.warn(format!(
                "step `{}`: `count: 0` did not count {object} only because it has no {field}, and servers omit \
                 most fields that are false, 0 or empty",
                call.name
            ));
        }
    }
    Ok(Outcome::default())
}

async fn out_of_time(cell: &Cell<'_>, call: &Call<'_>, all: &[Watched]) -> Halt {
    let mut failures = Vec::new();
    let mut is_our_trouble = true;
    for watched in all.iter().filter(|it| !it.is_satisfied()) {
        is_our_trouble &= watched.unread.as_ref().is_some_and(|unread| unread.is_our_trouble(call));
        failures.push(target::unless_it_was_there(cell, &watched.document.query, watched.failure()).await);
    }
    let failure = call.timed_out(Failure::all(failures));
    tracing::debug!("the wait of `{}` ended at its deadline", call.name);
    if is_our_trouble { Halt::Broken(failure.message) } else { failure.into() }
}

/// Nothing is ever in a namespace whose name is misspelt.
async fn warn_of_missing_namespaces(cell: &Cell<'_>, call: &Call<'_>, all: &[Watched]) {
    for namespace in all.iter().map(|it| &it.document.query.namespace).filter(|name| **name != cell.namespace) {
        if cell.api().get(&format!("/api/v1/namespaces/{}", segment(namespace))).await.is_err_and(|it| it.is(404)) {
            cell.warn(format!(
                "step `{}`: `count: 0` looked in the namespace {namespace}, which does not exist",
                call.name
            ));
        }
    }
}

impl Watched {
    fn is_satisfied(&self) -> bool {
        self.unread.is_none() && self.tally.satisfies(&self.document)
    }

    fn failure(&self) -> Failure {
        match &self.unread {
            Some(unread) => unread.failure(&self.document.query),
            None => self.tally.failure(&self.document),
        }
    }

    async fn take(&mut self, cell: &Cell<'_>, seen: Result<Seen, ApiError>) -> Result<(), Failure> {
        self.unread = None;
        match seen {
            Err(error) => self.unread = Some(Unread::Failed(error)),
            Ok(Seen::All(objects)) => {
                self.learn_schema(cell).await?;
                self.tally = Tally::default();
                for object in &objects {
                    self.judge(cell, object).await?;
                }
            }
            Ok(Seen::Changed(object)) => self.judge(cell, &object).await?,
            Ok(Seen::Gone(object)) => self.tally.remove(&object),
        }
        Ok(())
    }

    async fn hold(&mut self, cell: &Cell<'_>, seen: Result<Seen, ApiError>) -> Result<(), Halt> {
        if let Err(error @ ApiError::Unreachable(_)) = seen {
            return Err(error.into());
        }
        self.take(cell, seen).await?;
        if self.is_satisfied() {
            return Ok(());
        }
        let failure = self.failure();
        Err(Failure { message: format!("it matched but did not hold: {}", failure.message), ..failure }.into())
    }

    async fn judge(&mut self, cell: &Cell<'_>, object: &Value) -> Result<(), Failure> {
        cell.secrets.learn_object(object);
        self.tally.update(&self.document, object, &self.stop);
        if self.learn_schema(cell).await? {
            self.tally.update(&self.document, object, &self.stop);
        }
        Ok(())
    }

    /// Returns whether the document needed it.
    async fn learn_schema(&mut self, cell: &Cell<'_>) -> Result<bool, Failure> {
        if !self.document.needs_schema() {
            return Ok(false);
        }
        let query = &self.document.query;
        let schema = schemas::of(cell, query).await;
        let schema =
            schema.map_err(|error| Failure::untried(format!("the schema of {query} cannot be read: {error}")))?;
        if schema.is_none() {
            cell.warn(format!("the server has no schema for {query}, so a misspelt field would go unnoticed"));
        }
        self.document.learn(schema.as_ref()).map(|()| true)
    }
}
