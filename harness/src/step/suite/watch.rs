//! Attends to a suite while it runs: answers the programs that stand in for us, and looks out for other clusters.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use kubematrix_core::diagnostic::shown;
use tokio::time::sleep;

use crate::cluster::Loaded;
use crate::poll::millis;
use crate::step::Cell;
use crate::tools::intercept::{Answer, Ask, Exchange, MARK_VARIABLE, Note};

/// Questions are looked for in each round, and processes, which cost more, in every so many.
const ROUNDS_A_LOOK: u32 = 10;

pub struct Watch<'a, 'c> {
    cell: &'a Cell<'c>,
    exchange: &'a Exchange,
    /// The API server that the suite has been given.
    given: Option<PathBuf>,
    other_servers: IndexSet<PathBuf>,
    /// Where the suite's kubeconfig has led.
    aims: IndexSet<String>,
    /// Our own trouble, which is no failure of the suite.
    trouble: Option<anyhow::Error>,
}

impl<'a, 'c> Watch<'a, 'c> {
    pub fn new(cell: &'a Cell<'c>, exchange: &'a Exchange) -> Self {
        Self { cell, exchange, given: None, other_servers: IndexSet::new(), aims: IndexSet::new(), trouble: None }
    }

    pub async fn during<T>(&mut self, suite: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            ended = suite => ended,
            Err(error) = self.attend() => Err(error),
        }
    }

    /// Ends only with an error.
    async fn attend(&mut self) -> Result<()> {
        loop {
            for _ in 0..ROUNDS_A_LOOK {
                sleep(millis(50)).await;
                while let Some((question, ask)) = self.exchange.next_ask() {
                    let answer = self.answer(ask).await.unwrap_or_else(|error| Answer::Refused(format!("{error:#}")));
                    self.exchange.answer(&question, &answer)?;
                }
            }
            self.aims.extend(self.exchange.current_server());
            for server in api_servers(self.exchange) {
                if Some(&server) != self.given.as_ref() && !server.starts_with(self.exchange.dir()) {
                    self.other_servers.insert(server);
                }
            }
        }
    }

    async fn answer(&mut self, ask: Ask) -> Result<Answer> {
        match ask {
            Ask::Programs => match self.programs().await {
                Ok(answer) => Ok(answer),
                Err(error) => {
                    let error = error.context("the suite cannot have its own control plane");
                    Ok(Answer::Refused(format!("{:#}", self.trouble.insert(error))))
                }
            },
            Ask::LoadImage(name) => Ok(self.tell(self.cell.lease.load_image(&name).await?)),
            Ask::LoadArchive(file) => Ok(self.tell(self.cell.lease.load_archive(&file).await?)),
        }
    }

    fn tell(&self, loaded: Loaded) -> Answer {
        if loaded == Loaded::IntoNodes {
            return Answer::Done("the nodes of the cluster under test have the image now".into());
        }
        let why = "`kind load` loaded nothing, since the node is simulated and runs no image";
        self.cell.caveat(why);
        Answer::Done(why.into())
    }

    async fn programs(&mut self) -> Result<Answer> {
        ensure!(cfg!(target_os = "linux"), "Kubernetes servers run only on Linux");
        let binaries = self.cell.binaries().await?;
        self.given = Some(binaries.apiserver.clone());
        Ok(Answer::Programs { etcd: binaries.etcd, apiserver: binaries.apiserver })
    }

    /// Returns why the suite cannot pass, whatever its tests say.
    pub fn end(mut self) -> Result<Vec<String>> {
        if let Some(trouble) = self.trouble {
            return Err(trouble);
        }
        let mut faults = IndexSet::new();
        for server in &self.other_servers {
            let help = "it has to start the one in KUBEBUILDER_ASSETS";
            faults.insert(format!("the suite started another API server, {}; {help}", shown(server)));
        }
        self.aims.extend(self.exchange.current_server());
        for server in self.aims.iter().filter(|server| !self.exchange.is_ours(server)) {
            faults.insert(format!("the suite turned its kubeconfig to another cluster, {server}"));
        }
        for note in self.exchange.notes() {
            match note {
                Note::Elsewhere { who, server } if !self.exchange.is_ours(&server) => {
                    faults.insert(format!("the suite aimed {who} at another cluster, {server}"));
                }
                Note::Fault(why) => _ = faults.insert(why),
                Note::Caveat(caveat) => self.cell.caveat(&caveat),
                _ => {}
            }
        }
        Ok(faults.into_iter().collect())
    }
}

/// The API servers among the suite's processes. Only Linux, where alone they run, has this list.
fn api_servers(exchange: &Exchange) -> Vec<PathBuf> {
    let mark = [MARK_VARIABLE.as_bytes(), b"=", exchange.dir().as_os_str().as_bytes()].concat();
    let mut servers = Vec::new();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let line = fs::read(process.path().join("cmdline")).unwrap_or_default();
        let words: Vec<&Path> = line.split(|byte| *byte == 0).map(|word| Path::new(OsStr::from_bytes(word))).collect();
        let is_server = |word: &&&Path| word.file_name().is_some_and(|it| it.as_bytes().starts_with(b"kube-apiserver"));
        // It may be a script, or a subcommand of hyperkube.
        let Some(server) = words.iter().take(2).find(is_server) else { continue };
        let is_serving = words.iter().any(|word| word.as_os_str().as_bytes().starts_with(b"--etcd-servers"));
        let variables = fs::read(process.path().join("environ")).unwrap_or_default();
        if is_serving && variables.split(|byte| *byte == 0).any(|variable| variable == mark) {
            servers.push(server.into());
        }
    }
    servers
}
