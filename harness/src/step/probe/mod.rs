//! `probe`: a Service keeps answering while other steps run.

mod endpoints;
mod requests;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use jiff::Timestamp;
use kubematrix_core::object::{list, text};
use kubematrix_core::probe::{History, Sample};
use kubematrix_core::query::Query;
use kubematrix_core::scenario::verbs::{Probe, ProbeScheme};
use kubematrix_core::scenario::{Expect, Selector};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::requests::Asker;
use self::verdict::Begun;
use super::{Call, Cell, Failure, Halt, Outcome, failure_of};
use crate::poll::millis;

/// What the last step did takes a moment to reach the Service, so a probe ends only after this many more requests.
const LAST_REQUESTS: u64 = 3;
/// A probe that has asked nothing for this long is stuck.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Probes {
    all: Vec<Running>,
    /// The steps so far.
    steps: Vec<Begun>,
    /// The last step has ended.
    is_closed: bool,
}

struct Running {
    name: String,
    /// `service/NAME`.
    target: String,
    max_outage: Duration,
    reporter: Reporter,
    task: tokio::sync::Mutex<Option<AbortOnDropHandle<Result<()>>>>,
    /// Places in [`Probes::steps`]. It has a last step once it has been judged.
    first_step: usize,
    last_step: Option<usize>,
}

/// What is asked, and of whom.
struct Question {
    service: Query,
    port: Option<String>,
    /// Empty to connect only.
    request: String,
    expect: Expect,
}

impl Question {
    fn port_in<'a>(&self, service: &'a Value) -> Option<&'a Value> {
        let mut ports = list(&service["spec"]["ports"]).iter().filter(|port| port["protocol"] == "TCP");
        let Some(wanted) = &self.port else { return ports.next() };
        ports.find(|port| port["name"] == **wanted || port["port"].as_u64() == Some(wanted.parse().unwrap_or(0)))
    }
}

fn has_cluster_ip(service: &Value) -> bool {
    !["", "None"].contains(&text(&service["spec"]["clusterIP"]))
}

/// Where a probe's answers go. Clones share them.
#[derive(Clone, Default)]
struct Reporter {
    answers: Arc<Mutex<Answers>>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Answers {
    /// From the first good answer on.
    history: Option<History>,
    first: Option<Outcome>,
    /// What was said instead until then.
    instead: Option<String>,
}

impl Reporter {
    fn served(&self, began: Timestamp, outcome: Outcome) {
        let mut answers = self.answers.lock();
        if answers.history.is_none() {
            answers.first = Some(outcome);
        }
        answers.history.get_or_insert_default().add(began, Timestamp::now(), Sample::Served);
    }

    fn add(&self, began: Timestamp, sample: Sample) {
        let answers = &mut *self.answers.lock();
        match (&mut answers.history, sample) {
            (Some(history), sample) => history.add(began, Timestamp::now(), sample),
            (None, Sample::Failed(message)) => answers.instead = Some(message),
            (None, _) => {}
        }
    }

    fn history(&self) -> History {
        self.answers.lock().history.clone().unwrap_or_default()
    }
}

impl Running {
    /// Lets it see what the last step did and how an outage ends, and then stops it.
    async fn finish(&self) -> Result<()> {
        let enough = self.reporter.history().requests + LAST_REQUESTS;
        let decided = async {
            loop {
                let history = self.reporter.history();
                let is_decided = history.requests >= enough && !history.is_undecided(self.max_outage);
                if is_decided || self.has_ended().await {
                    break;
                }
                sleep(millis(50)).await;
            }
        };
        let decided = timeout(self.max_outage + SILENCE_LIMIT, decided).await;
        self.stop().await?;
        decided.with_context(|| format!("the probe `{}` got no answers that it could judge", self.name))
    }

    async fn has_ended(&self) -> bool {
        self.task.lock().await.as_ref().is_none_or(|task| task.is_finished())
    }

    async fn stop(&self) -> Result<()> {
        self.reporter.stop.cancel();
        let Some(task) = self.task.lock().await.take() else { return Ok(()) };
        task.await?.map_err(|error| anyhow!("the probe `{}` broke down: {error:#}", self.name))
    }
}

impl Probes {
    fn running(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|probe| probe.name == name && probe.last_step.is_none())
    }

    /// Whether `stop` of this name is about a probe. In `finally` they have all ended, and there is nothing to do.
    pub(super) fn can_stop(&self, name: &str) -> bool {
        self.running(name).is_some() || (self.is_closed && self.all.iter().any(|probe| probe.name == name))
    }

    pub(super) async fn finish_all(&self) -> Result<()> {
        futures::future::try_join_all(self.all.iter().map(Running::finish)).await.map(drop)
    }
}

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, probe: &Probe) -> Result<Outcome, Halt> {
    let name = call.name;
    if cell.probes.is_closed {
        return Err(Failure::untried("a `probe` in `finally` would never be judged").into());
    } else if cell.probes.running(name).is_some() || cell.programs.is_running(name) {
        return Err(Failure::untried(format!("`{name}` is running already; give this step another `name`")).into());
    }
    let question = question(cell, call, probe)?;
    let service = await_service(cell, call, &question).await?;
    let target = format!("service/{}", question.service.name);
    let reporter = Reporter::default();
    let task = match cell.lease.vantage() {
        Some(_) if !has_cluster_ip(&service) => {
            return Err(Failure::untried(format!("{target} has no cluster IP to ask; probe one that has")).into());
        }
        Some(node) => tokio::spawn(Asker::new(cell.api(), node.clone(), question, service).run(reporter.clone())),
        None => {
            let why = if cell.is_simulated() { "no container runs here" } else { "the nodes are not ours" };
            cell.caveat(&format!("the probe asked only whether {target} had a ready endpoint, since {why}"));
            tokio::spawn(endpoints::run(cell.api(), question, service, reporter.clone()))
        }
    };
    let running = Running {
        name: name.into(),
        target,
        max_outage: cell.value(&probe.max_outage)?.0,
        reporter,
        task: Some(AbortOnDropHandle::new(task)).into(),
        first_step: cell.probes.steps.len().saturating_sub(1),
        last_step: None,
    };
    let mut poll = call.poll(millis(50));
    loop {
        let first = running.reporter.answers.lock().first.take();
        if let Some(outcome) = first {
            cell.probes.all.push(running);
            return Ok(outcome);
        }
        if running.has_ended().await || !poll.again().await {
            break;
        }
    }
    running.stop().await?;
    let instead = running.reporter.answers.lock().instead.take().unwrap_or_else(|| "there was no answer".into());
    let failure = Failure::new(format!("{} has not served yet: {instead}", running.target)).saying(&instead);
    Err(call.timed_out(failure).into())
}

fn question(cell: &Cell<'_>, call: &Call<'_>, probe: &Probe) -> Result<Question, Halt> {
    let service = cell.value(&probe.probe)?.query(&Selector::default(), call.namespace)?;
    let path = cell.value(&probe.path)?;
    let path = format!("/{}", path.as_deref().unwrap_or_default().trim_start_matches('/').replace(' ', "%20"));
    if path.contains(char::is_control) {
        return Err(Failure::untried("`path` has a line break or another control character").into());
    }
    let host = format!("{}.{}.svc", service.name, service.namespace);
    let request = match probe.scheme {
        ProbeScheme::Http => {
            format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: kubematrix\r\nConnection: close\r\n\r\n")
        }
        ProbeScheme::Tcp => String::new(),
    };
    Ok(Question { service, port: Option::clone(&*cell.value(&probe.port)?), request, expect: call.expect.clone() })
}

/// An operator may not have made it yet.
async fn await_service(cell: &Cell<'_>, call: &Call<'_>, question: &Question) -> Result<Value, Failure> {
    let (query, mut poll) = (&question.service, call.poll(millis(200)));
    loop {
        let failure = match cell.api().select(query).await.map(|(_, mut found)| found.pop()) {
            Ok(Some(service)) if question.port_in(&service).is_some() => return Ok(service),
            Ok(Some(_)) => {
                let port = question.port.as_deref().unwrap_or("at all");
                return Err(Failure::untried(format!("{query} has no TCP port {port}")));
            }
            Ok(None) => Failure::absent(format!("{query} does not exist")),
            Err(error) => failure_of(error),
        };
        if !poll.again().await {
            return Err(call.timed_out(failure));
        }
    }
}

/// `stop`, for a name that [`Probes::can_stop`].
pub async fn stop(cell: &mut Cell<'_>, name: &str) -> Result<Outcome, Halt> {
    let Some(index) = cell.probes.running(name) else { return Ok(Outcome::said("it ended with the last step")) };
    cell.probes.all[index].finish().await?;
    Ok(Outcome::said(cell.judge_probe(index)?))
}
