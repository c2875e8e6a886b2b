//! Asking a Service from the control plane's node, through the same rules as a Pod's request.

use std::collections::HashMap;
use std::process::Stdio;

use anyhow::{Context as _, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use jiff::Timestamp;
use kubematrix_core::judge::Outcome;
use kubematrix_core::object::{self, text};
use kubematrix_core::probe::{self, Backends, Sample};
use kubematrix_core::query::{Query, Subject};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;

use super::{Question, Reporter, has_cluster_ip};
use crate::api::{Api, Seen};
use crate::cluster::NodeShell;
use crate::host::{self, Child};

const ASK: &str = include_str!("ask.sh");
const AIM: &str = r#"echo "$2 $3" >"$1.new" && mv "$1.new" "$1""#;
const SECONDS_FOR_AN_ANSWER: &str = "5";
const BYTES_KEPT: usize = 256 << 10;
/// The exit codes of the script's request: it could not connect, or `timeout` ended it.
const UNCONNECTED: &str = "7";
const TIMED_OUT: &str = "124";

pub struct Asker {
    api: Api,
    node: NodeShell,
    question: Question,
    /// The file in the node that tells the script where to ask.
    file: String,
    /// The Service, as it last was.
    service: Value,
    /// It has been deleted, or has lost its address or the port.
    is_gone: bool,
    pods: HashMap<String, Value>,
    backends: Backends,
    rules: String,
    /// When the request that is under way began, and to which address and port.
    asked: (Timestamp, String, u16),
}

impl Asker {
    pub fn new(api: Api, node: NodeShell, question: Question, service: Value) -> Self {
        Self {
            api,
            node,
            question,
            file: format!("/run/kubematrix-probe-{}", &host::secret()[..12]),
            service,
            is_gone: false,
            pods: HashMap::new(),
            backends: Backends::default(),
            rules: String::new(),
            asked: Default::default(),
        }
    }

    /// Asks until the reporter has had enough.
    pub async fn run(mut self, reporter: Reporter) -> Result<()> {
        self.aim().await?;
        let asked = reporter.stop.run_until_cancelled(self.ask(&reporter)).await;
        self.node.run(r#"rm -f "$1""#, &[&self.file]).await?;
        asked.unwrap_or(Ok(()))
    }

    async fn aim(&self) -> Result<()> {
        let port = self.question.port_in(&self.service).map(|port| port["port"].to_string()).unwrap_or_default();
        self.node.run(AIM, &[&self.file, text(&self.service["spec"]["clusterIP"]), &port]).await.map(drop)
    }

    async fn ask(&mut self, reporter: &Reporter) -> Result<()> {
        let (output, input) = std::io::pipe()?;
        let (request, bytes) = (self.question.request.clone(), BYTES_KEPT.to_string());
        let mut command = self.node.command(ASK, &[&self.file, &request, SECONDS_FOR_AN_ANSWER, &bytes]);
        let _script = Child::spawn(command.stdin(Stdio::null()).stdout(input).stderr(Stdio::null()))?;
        // It holds the pipe open, which would hide the script's end.
        drop(command);
        let mut lines = BufReader::new(pipe::Receiver::from_owned_fd(output.into())?).lines();
        let mut services = self.api.observe(self.question.service.clone());
        let subject = Subject::Kind { api_version: "v1".into(), kind: "Pod".into() };
        let mut pods = self.api.observe(Query { subject, name: String::new(), ..self.question.service.clone() });
        loop {
            tokio::select! {
                line = lines.next_line() => self.read(&line?.context("the script in the node has ended")?, reporter)?,
                Some(seen) = services.next() => self.see_service(seen.ok()).await?,
                Some(seen) = pods.next() => self.see_pods(seen.ok()),
            }
        }
    }

    /// A Service that is made anew has another address, which its clients would get from DNS.
    async fn see_service(&mut self, seen: Option<Seen>) -> Result<()> {
        let service = match seen {
            Some(Seen::All(mut all)) => all.pop(),
            Some(Seen::Changed(service)) => Some(service),
            Some(Seen::Gone(_)) => None,
            None => return Ok(()),
        };
        let service = service.filter(|service| has_cluster_ip(service) && self.question.port_in(service).is_some());
        self.is_gone = service.is_none();
        self.see_pods(None);
        if let Some(service) = service.filter(|service| service["spec"] != self.service["spec"]) {
            self.service = service;
            self.see_pods(None);
            self.aim().await?;
        }
        Ok(())
    }

    fn see_pods(&mut self, seen: Option<Seen>) {
        match seen {
            Some(Seen::All(all)) => self.pods = all.into_iter().map(|pod| (object::uid(&pod).into(), pod)).collect(),
            Some(Seen::Changed(pod)) => drop(self.pods.insert(object::uid(&pod).into(), pod)),
            Some(Seen::Gone(pod)) => drop(self.pods.remove(object::uid(&pod))),
            None => {}
        }
        let selected = self.pods.values().filter(|pod| selects(&self.service, pod));
        self.backends.update(selected.filter(|_| !self.is_gone), Timestamp::now());
    }

    fn read(&mut self, line: &str, reporter: &Reporter) -> Result<()> {
        let words: Vec<&str> = line.split(' ').collect();
        match words[..] {
            ["rules", rules] => self.rules = String::from_utf8_lossy(&BASE64_STANDARD.decode(rules)?).into(),
            ["ask", address, port] => self.asked = (Timestamp::now(), address.into(), port.parse()?),
            [code, answer] => match judge(code, &BASE64_STANDARD.decode(answer)?, &self.question) {
                Ok(outcome) => reporter.served(self.asked.0, outcome),
                Err(_) if self.was_misrouted() => reporter.add(self.asked.0, Sample::Misrouted),
                Err(message) => reporter.add(self.asked.0, Sample::Failed(message)),
            },
            _ => bail!("the script in the node printed `{line}`"),
        }
        Ok(())
    }

    fn was_misrouted(&self) -> bool {
        let (at, address, port) = &self.asked;
        let Some(routes) = probe::routed_to(&self.rules, address, *port) else { return false };
        self.pods_have_its_port() && self.backends.were_misrouted(&routes, *at)
    }

    /// Whether the Service leads to its Pods by their readiness alone, on a port that each of them has.
    fn pods_have_its_port(&self) -> bool {
        let spec = &self.service["spec"];
        let Some(port) = self.question.port_in(&self.service) else { return false };
        let has_port = |pod: &Value| {
            let mut ports = object::list(&pod["spec"]["containers"]).iter().flat_map(|it| object::list(&it["ports"]));
            !port["targetPort"].is_string() || ports.any(|own| own["name"] == port["targetPort"])
        };
        let is_plain = spec["publishNotReadyAddresses"] != true && spec["internalTrafficPolicy"] != "Local";
        is_plain && self.pods.values().filter(|pod| selects(&self.service, pod)).all(has_port)
    }
}

fn selects(service: &Value, pod: &Value) -> bool {
    let Some(selector) = service["spec"]["selector"].as_object() else { return false };
    selector.iter().all(|(label, value)| pod["metadata"]["labels"][label] == *value)
}

/// The answer if it is the expected one, or else what is wrong.
fn judge(code: &str, answer: &[u8], question: &Question) -> Result<Outcome, String> {
    let said = String::from_utf8_lossy(answer);
    let outcome = match code {
        // bash ends its complaint with the system's words.
        UNCONNECTED => return Err(said.trim().rsplit(": ").next().unwrap_or_default().to_lowercase()),
        TIMED_OUT if answer.is_empty() => return Err(format!("no answer within {SECONDS_FOR_AN_ANSWER}s")),
        _ if question.request.is_empty() => return Ok(Outcome::said("it accepts connections")),
        _ if answer.is_empty() || said.starts_with("cat: ") || said.starts_with("-: ") => {
            return Err("the connection was closed with no answer".into());
        }
        _ => probe::read_response(answer, answer.len() < BYTES_KEPT)?,
    };
    outcome.judge(&question.expect).map_err(|failure| failure.message)?;
    Ok(outcome)
}
