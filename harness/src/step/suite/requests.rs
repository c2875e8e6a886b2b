//! What the audit log says of a suite: whether it talked to this cluster, and which APIs were called.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use kubematrix_core::object;
use kubematrix_core::provenance::AGENT;
use kubematrix_core::results::{ApiCall, Apis};
use kubematrix_core::suite::ToolCall;
use kubematrix_core::version::Wanted;

use super::Met;
use crate::cluster::audit::Request;
use crate::step::Cell;

/// Steps use these as well as suites, and operators do not.
const COMMAND_LINE_AGENTS: [&str; 3] = ["kubectl", "Helm", "curl"];

pub struct Listener {
    /// How long the audit log was when the suite began.
    from: u64,
    /// The clients of programs that `start` has left running, which talk to the cluster whatever the suite does.
    bystanders: HashSet<String>,
}

fn is_the_users(request: &Request) -> bool {
    request.agent() != AGENT && !request.is_the_clusters()
}

/// Pods, and programs that run as a ServiceAccount, have a name that begins with `system:`.
fn has_our_credentials(request: &Request) -> bool {
    is_the_users(request) && !request.user.username.is_empty() && !request.user.username.starts_with("system:")
}

/// Tests may reach the cluster through it long after the request was made.
fn opens_a_tunnel(request: &Request) -> bool {
    request.object_ref.subresource == "portforward"
}

impl Met {
    /// Whether tests may have been running when the audit log had this length.
    fn was_testing_at(&self, place: u64) -> bool {
        let is_during = |call: &ToolCall| (call.audit_from..call.audit_to.unwrap_or(u64::MAX)).contains(&place);
        self.has_others || self.calls.iter().zip(&self.tallies).any(|(call, tally)| tally.ran > 0 && is_during(call))
    }

    /// A script that writes to the cluster once all calls have ended is itself a test, as after `go test` of the unit
    /// tests. Setting up comes before the tests, and cleaning up only deletes.
    fn is_followed_by(&self, request: &Request, place: u64) -> bool {
        let has_ended = |call: &ToolCall| call.audit_to.is_some_and(|end| end <= place);
        ["create", "update", "patch"].contains(&request.verb.as_str()) && self.calls.iter().all(has_ended)
    }
}

impl Listener {
    pub fn begin(cell: &Cell<'_>) -> std::io::Result<Self> {
        let mut bystanders = HashSet::new();
        if cell.programs.any_running() {
            cell.all_requests(|request| {
                let is_a_suites = cell.suites.agents.contains(&request.user_agent);
                if has_our_credentials(&request) && !is_a_suites && !COMMAND_LINE_AGENTS.contains(&request.agent()) {
                    bystanders.insert(request.user_agent);
                }
            })?;
        }
        let log = cell.audit_log().and_then(|log| log.metadata().ok());
        Ok(Self { from: log.map_or(0, |data| data.len()), bystanders })
    }

    /// Returns why the audit log does not show that the tests talked to this cluster, if it does not.
    pub(super) fn end(self, cell: &mut Cell<'_>, met: &Met) -> std::io::Result<Option<String>> {
        let Some(log) = cell.audit_log() else {
            cell.caveat("nothing shows that the suite talked to this cluster, which has no audit log");
            return Ok(None);
        };
        let mut log = BufReader::new(File::open(log)?);
        let mut place = log.seek(SeekFrom::Start(self.from))?;
        // Where no Pod and no program runs, a ServiceAccount's token can only be in the suite's hands.
        let is_alone = cell.is_simulated() && !cell.programs.any_running();
        let is_the_suites = if is_alone { is_the_users } else { has_our_credentials };
        let (mut by_tests, mut by_script, mut by_wrapper, mut by_bystanders) = (false, false, false, false);
        for line in log.split(b'\n') {
            let line = line?;
            let start = place;
            place += line.len() as u64 + 1;
            let Ok(request) = serde_json::from_slice(&line) else { continue };
            if !is_the_suites(&request) {
                continue;
            }
            if self.bystanders.contains(&request.user_agent) {
                by_bystanders = true;
                continue;
            }
            by_tests |= met.was_testing_at(start) || opens_a_tunnel(&request);
            by_script |= met.is_followed_by(&request, start);
            by_wrapper = true;
            cell.suites.agents.insert(request.user_agent);
        }
        let why = match (by_tests, by_wrapper, by_bystanders) {
            (true, ..) => return Ok(None),
            _ if by_script => {
                cell.caveat(
                    "the listed tests did not use the cluster; what came after them is judged by its exit status",
                );
                return Ok(None);
            }
            (_, true, _) => {
                "the tests never talked to this cluster, though the command around them did: they have to use $KUBECONFIG"
            }
            (_, _, true) => {
                "the suite never talked to this cluster, as far as the audit log can tell it from the programs of \
                `start`: it has to use $KUBECONFIG, and a program with the same client needs a `serviceAccount`"
            }
            _ => "the suite never talked to this cluster, says the audit log: it has to use $KUBECONFIG",
        };
        Ok(Some(why.into()))
    }
}

/// Records the built-in APIs that the cluster serves, and those that were called since the last such record.
pub async fn record_apis(cell: &mut Cell<'_>) -> anyhow::Result<()> {
    if !cell.lease.spec.boots {
        return Ok(());
    }
    let discovery = cell.api().discovery().await?;
    let built_in = discovery.resources.iter().filter(|resource| object::is_built_in(&resource.api_version));
    let served: BTreeSet<String> = built_in.map(|it| format!("{} {}", it.api_version, it.plural)).collect();
    let mut called: BTreeMap<String, ApiCall> = BTreeMap::new();
    let mut unreported = cell.suites.unreported.unwrap_or(cell.started);
    if let Some(log) = cell.audit_log() {
        unreported.read(&log, |request| {
            let api = format!("{} {}", request.api_version(), request.object_ref.resource);
            if is_the_users(&request) && served.contains(&api) {
                let call = called.entry(api.clone()).or_insert(ApiCall { api, by: BTreeSet::new(), removed_in: None });
                call.by
                    .insert(if request.agent().is_empty() { &request.user.username } else { request.agent() }.into());
                call.removed_in = call.removed_in.or(request.annotations.removed_release.parse().ok());
            }
        })?;
    }
    cell.suites.unreported = Some(unreported);
    let on = Wanted::minor(cell.version().minor);
    cell.suites.apis.push(Apis { on, served, called: called.into_values().collect() });
    Ok(())
}
