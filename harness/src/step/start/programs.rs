//! The programs that a cell has started.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use kubematrix_core::judge::Failure;
use kubematrix_core::scenario::Text;
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::serving::Serving;
use crate::api::Api;
use crate::cluster::webhooks::Service;
use crate::host::{self, Capture, Finished, Program};

const STOP_GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Programs {
    known: IndexMap<String, Known>,
    /// The first program to have exited by itself, and its last lines.
    exit: watch::Sender<Option<Failure>>,
    /// Whether the API server is away for an upgrade.
    outage: watch::Sender<bool>,
    /// The Services whose programs have been stopped.
    deserted: Vec<Service>,
}

/// How much each run of each program had printed at some moment.
#[derive(Clone)]
pub struct Positions(Vec<(Capture, usize)>);

struct Known {
    /// One for each time that it has been started under this name.
    logs: watch::Sender<Vec<Capture>>,
    serving: Option<Serving>,
    ready: Option<Text>,
    supervisor: Option<(CancellationToken, AbortOnDropHandle<Result<Finished>>)>,
}

/// While this lasts, a program that exits is started again afterwards, as a kubelet would.
pub struct Outage(watch::Sender<bool>);

impl Drop for Outage {
    fn drop(&mut self) {
        self.0.send_replace(false);
    }
}

struct Supervisor {
    name: String,
    command: Command,
    scratch: PathBuf,
    logs: watch::Sender<Vec<Capture>>,
    exit: watch::Sender<Option<Failure>>,
    outage: watch::Receiver<bool>,
    stop: CancellationToken,
}

impl Supervisor {
    async fn run(mut self, mut program: Program) -> Result<Finished> {
        while let Some(status) = self.stop.run_until_cancelled(program.child.wait()).await.transpose()? {
            let excused = *self.outage.borrow();
            program.drain().await;
            if !excused {
                let lines = program.log.last_lines(10);
                let said =
                    if lines.is_empty() { "it printed nothing".into() } else { format!("its last lines:\n{lines}") };
                let report =
                    Failure::untried(format!("`{}` {}; {said}", self.name, host::describe_exit(status))).saying(&lines);
                self.exit.send_if_modified(|first| first.is_none() && first.replace(report).is_none());
                break;
            }
            self.outage.wait_for(|away| !away).await?;
            program = Program::start(&mut self.command, &self.scratch)?;
            self.logs.send_modify(|logs| logs.push(program.log.clone()));
        }
        program.child.stop(STOP_GRACE).await;
        program.finish(tokio::time::Instant::now() + STOP_GRACE).await
    }
}

impl Programs {
    /// Keeps the log of a program, in place of any earlier one of that name.
    pub(super) fn remember(&mut self, name: &str, log: Capture, serving: Option<Serving>) {
        if let Some(earlier) = self.known.shift_remove(name) {
            let kept = (1..).map(|number| format!("{name} (run {number})")).find(|name| !self.known.contains_key(name));
            self.known.extend(kept.map(|name| (name, earlier)));
        }
        self.known
            .insert(name.into(), Known { logs: watch::Sender::new(vec![log]), serving, ready: None, supervisor: None });
    }

    /// Watches over the program that has just been remembered.
    pub(super) fn supervise(
        &mut self,
        name: &str,
        program: Program,
        command: Command,
        scratch: &Path,
        ready: Option<Text>,
    ) {
        let (known, stop) = (&mut self.known[name], CancellationToken::new());
        let supervisor = Supervisor {
            name: name.into(),
            command,
            scratch: scratch.into(),
            logs: known.logs.clone(),
            exit: self.exit.clone(),
            outage: self.outage.subscribe(),
            stop: stop.clone(),
        };
        known.ready = ready;
        known.supervisor = Some((stop, AbortOnDropHandle::new(tokio::spawn(supervisor.run(program)))));
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.known.get(name).is_some_and(|known| known.supervisor.is_some())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.known.keys().map(String::as_str)
    }

    /// What the latest `start` of this name has printed, and whether none of it is left out.
    pub fn log(&self, name: &str, since: Option<&Positions>) -> Option<(String, bool)> {
        let logs = self.known.get(name)?.logs.borrow();
        let start =
            |log: &Capture| since.iter().flat_map(|it| &it.0).find(|(it, _)| it.is(log)).map_or(0, |(_, at)| *at);
        Some((
            logs.iter().map(|log| log.text_from(start(log))).collect(),
            logs.iter().all(|log| log.is_whole_from(start(log))),
        ))
    }

    pub fn positions(&self) -> Positions {
        let logs = self.known.values().flat_map(|known| known.logs.borrow().clone());
        Positions(logs.map(|log| (log.clone(), log.printed())).collect())
    }

    /// What a running program still lacks to be ready, if any does.
    pub async fn unready(&self) -> Option<String> {
        for (name, known) in self.known.iter().filter(|(_, known)| known.supervisor.is_some()) {
            let log = known.logs.borrow().last().map(Capture::text).unwrap_or_default();
            if let Some(ready) = known.ready.as_ref().filter(|ready| !ready.is_in(&log)) {
                return Some(format!("the log of `{name}` does not have {ready}"));
            }
            if let Some(Serving { address, .. }) = &known.serving
                && TcpStream::connect(address).await.is_err()
            {
                return Some(format!("`{name}` does not listen on {address}"));
            }
        }
        None
    }

    pub fn any_running(&self) -> bool {
        self.known.values().any(|known| known.supervisor.is_some())
    }

    pub fn outage(&self) -> Outage {
        self.outage.send_replace(true);
        Outage(self.outage.clone())
    }

    /// Resolves when a program has exited by itself. Each exit is told once.
    pub fn exit(&self) -> impl Future<Output = Failure> + use<> {
        let exit = self.exit.clone();
        async move {
            let _ = exit.subscribe().wait_for(Option::is_some).await;
            exit.send_replace(None).unwrap_or_default()
        }
    }

    /// The exit that [`Self::exit`] would tell of, if there has been one.
    pub fn take_exit(&self) -> Option<Failure> {
        self.exit.send_replace(None)
    }

    /// Puts each served program's certificate authority into whatever names its Service.
    pub async fn trust(&self, api: &Api) {
        for serving in self.known.values().filter_map(|known| known.serving.as_ref()) {
            serving.trust(api).await;
        }
    }

    /// The Service that a program has been serving, if any.
    pub fn stop_serving(&mut self, name: &str) -> Option<Service> {
        let service = self.known.get_mut(name)?.serving.take()?.service;
        self.deserted.push(service.clone());
        Some(service)
    }

    /// Whether a refusal names a Service whose program has been stopped.
    pub fn have_stopped_serving(&self, refusal: &str) -> bool {
        self.deserted.iter().any(|service| refusal.contains(&service.host()))
    }

    pub fn have_served(&self, service: &Service) -> bool {
        let serving = self.known.values().filter_map(|known| Some(&known.serving.as_ref()?.service));
        serving.chain(&self.deserted).any(|served| served == service)
    }

    /// What it left, or none if it is not running.
    pub async fn stop(&mut self, name: &str) -> Result<Option<Finished>> {
        let Some((stop, supervisor)) = self.known.get_mut(name).and_then(|known| known.supervisor.take()) else {
            return Ok(None);
        };
        stop.cancel();
        supervisor.await?.map(Some)
    }
}
