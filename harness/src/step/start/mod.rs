//! `start` and `stop`: a program on this host that stands in for a Pod.

mod programs;
mod serving;

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubematrix_core::object::{list, text};
use kubematrix_core::scenario::verbs::{Forbidden, Start, Stop};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::sleep;

pub use self::programs::{Positions, Programs};
use self::serving::Serving;
use super::denials::NeverDenied;
use super::identity::Identity;
use super::{Call, Cell, Failure, Halt, Outcome, command, outcome_of, probe};
use crate::api::{Api, ApiError, segment};
use crate::cluster::webhooks::Service;
use crate::host::{self, Program};

const POLL: Duration = Duration::from_millis(20);
/// With nothing else to wait for, a program gets this long to show that it cannot start.
pub(super) const GRACE: Duration = Duration::from_millis(300);

pub async fn run(cell: &mut Cell<'_>, call: &Call<'_>, start: &Start) -> Result<Outcome, Halt> {
    let name = call.name;
    if cell.programs.is_running(name) || cell.probes.can_stop(name) {
        return Err(
            Failure::untried(format!("`{name}` is running already; `stop` it first, or use another name")).into()
        );
    }
    let own_kubeconfig = match *cell.value(&start.service_account)? {
        Some(_) => None,
        None => cell.kubeconfig_of_its_own(name, call.namespace)?,
    };
    let (mut command, unrun, env) = with_kubeconfig(cell, own_kubeconfig.as_deref(), |cell| {
        let (command, unrun) = command::of_user(cell, call, &start.start, &start.dir)?;
        Ok((command, unrun, cell.value(&start.env)?))
    })?;
    command.envs(own_kubeconfig.map(|path| ("KUBECONFIG", path)));
    // It stands in for a Pod, which would not have the proxy that is meant for downloads.
    for variable in host::PROXY_VARIABLES {
        command.env_remove(variable);
    }
    if let Some(account) = &*cell.value(&start.service_account)? {
        let (namespace, account) = account.split_once('/').unwrap_or((call.namespace, account));
        let token = token(cell, call, namespace, account).await?;
        cell.secrets.learn(&token);
        cell.note_identity(name, Identity::Account(format!("{namespace}:{account}")));
        command.env("KUBECONFIG", cell.shell.kubeconfig_with(namespace, &token)?);
        hold_to_its_role(cell, call, start, format!("{namespace}/{account}"))?;
    }
    let mut serving = None;
    if let Some(serve) = &start.serve {
        let service = Service {
            namespace: cell.value(&serve.namespace)?.as_deref().unwrap_or(call.namespace).into(),
            name: cell.value(&serve.service)?.to_string(),
        };
        let address =
            SocketAddr::from((Ipv4Addr::LOCALHOST, cell.value(&serve.port)?.map_or_else(host::free_port, Ok)?));
        if TcpStream::connect(address).await.is_ok() {
            return Err(Halt::Broken(format!("another program is listening on {address}")));
        }
        let served = Serving::begin(cell, service, address).await?;
        command
            .env("SERVE_ADDR", address.to_string())
            .env("SERVE_PORT", address.port().to_string())
            .env("CERT_DIR", &served.certificates);
        serving = Some(served);
    }

    let program = Program::start(command.envs(env.iter()), cell.shell.dir())?;
    let log = program.log.clone();
    cell.programs.remember(name, log.clone(), serving);
    if call.expect.wants_exit() {
        let finished = program.finish(call.deadline).await?;
        if finished.status.is_none() {
            let failure =
                Failure { output: finished.log.text(), ..Failure::new("it was expected to exit, but kept running") };
            return Err(call.timed_out(failure).into());
        }
        let mut outcome = outcome_of(name, &finished, &finished.log);
        unrun.mark(cell, &finished, &mut outcome)?;
        return Ok(outcome);
    }
    let (stdout, stderr) = (program.stdout.clone(), program.stderr.clone());
    let ready = cell.value(&start.ready)?;
    cell.programs.supervise(name, program, command, cell.shell.dir(), Option::clone(&ready));
    if ready.is_none() && start.serve.is_none() {
        sleep(GRACE).await;
    }
    until_ready(cell, call).await?;
    let review = unrun.review([&stderr, &stdout])?;
    for warning in review.warnings {
        cell.warn(warning);
    }
    Ok(Outcome { stdout: stdout.text(), output: log.text(), unrun: review.unrun, ..Outcome::default() })
}

/// Reads a step's options with `${kubeconfig}` standing for the program's own, if it has one.
fn with_kubeconfig<T>(
    cell: &mut Cell<'_>,
    own: Option<&Path>,
    read: impl FnOnce(&Cell<'_>) -> Result<T, Halt>,
) -> Result<T, Halt> {
    let Some(own) = own else { return read(cell) };
    let shared = cell.shell.kubeconfig(&cell.namespace)?;
    cell.vars.set_text("kubeconfig", &own.to_string_lossy());
    let options = read(cell);
    cell.vars.set_text("kubeconfig", &shared.to_string_lossy());
    options
}

/// Has the cell fail if RBAC denies the program something, as far as `forbidden` asks for that.
fn hold_to_its_role(cell: &mut Cell<'_>, call: &Call<'_>, start: &Start, account: String) -> Result<(), Failure> {
    let is_recorded = cell.audit_log().is_some();
    match start.forbidden {
        Some(Forbidden::Warn) => {}
        Some(Forbidden::Fail) if !is_recorded => {
            return Err(Failure::untried("`forbidden: fail` cannot be checked: the audit log is not ours"));
        }
        None if !is_recorded => cell.caveat("requests that RBAC denied cannot be seen: the audit log is not ours"),
        // A denial may be just why it is expected to exit.
        None if call.expect.wants_exit() => {}
        None | Some(Forbidden::Fail) => {
            let forgives_passing_denials = start.forbidden.is_none();
            cell.never_denied.push(NeverDenied { step: call.name.into(), account, forgives_passing_denials });
        }
    }
    Ok(())
}

pub(super) async fn until_ready(cell: &Cell<'_>, call: &Call<'_>) -> Result<(), Halt> {
    let mut poll = call.poll(POLL);
    while let Some(state) = cell.programs.unready().await {
        if !poll.again().await {
            tracing::debug!("the wait for the started programs ended at its deadline: {state}");
            return Err(call.timed_out(Failure::new(state)).into());
        }
    }
    tracing::debug!("the wait for the started programs ended: all are ready");
    Ok(())
}

pub async fn stop(cell: &mut Cell<'_>, call: &Call<'_>, stop: &Stop) -> Result<Outcome, Halt> {
    let name = cell.value(&stop.stop)?;
    if cell.probes.can_stop(&name) {
        return probe::stop(cell, &name).await;
    }
    let finished = cell.stop_program(&name).await?;
    let finished = finished.ok_or_else(|| Failure::untried(format!("`{name}` is not running")))?;
    if let Some(status) = finished.status.filter(|status| !is_orderly(*status))
        && call.expect.exit_code.is_none()
    {
        let last_line = finished.log.last_lines(1);
        cell.warn(format!("`{name}` {} when it was stopped: {last_line}", host::describe_exit(status)));
    }
    Ok(Outcome { refusal: None, crashed: false, ..outcome_of(&name, &finished, &finished.log) })
}

/// Whether a program that was told to stop ended with success, or by our signal. A shell adds 128 to a signal.
fn is_orderly(status: ExitStatus) -> bool {
    let ours = [Signal::SIGTERM as i32, Signal::SIGKILL as i32];
    let signal = status.signal().or(status.code().map(|code| code - 128));
    status.success() || signal.is_some_and(|signal| ours.contains(&signal))
}

/// A token of the kind that a Pod would get on this version.
async fn token(cell: &Cell<'_>, call: &Call<'_>, namespace: &str, account: &str) -> Result<String, Halt> {
    let (api, root) = (cell.api(), format!("/api/v1/namespaces/{}", segment(namespace)));
    let path = format!("{root}/serviceaccounts/{}", segment(account));
    let in_secret = kubematrix_core::catalog::behaviour().makes_token_secrets.contains(cell.version());
    let mut poll = call.poll(POLL * 3);
    loop {
        let found = match in_secret {
            true => stored_token(&api, &root, &path).await,
            false => {
                let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 86400}});
                api.create(&format!("{path}/token"), &request)
                    .await
                    .map(|answer| answer["status"]["token"].as_str().map(str::to_owned))
            }
        };
        match found {
            Ok(Some(token)) => return Ok(token),
            Ok(None) if poll.again().await => {}
            Ok(None) => {
                return Err(call
                    .timed_out(Failure::untried(format!("the ServiceAccount {namespace}/{account} has no token")))
                    .into());
            }
            Err(error @ ApiError::Unreachable(_)) => return Err(error.into()),
            // Not a refusal: the program has not run, so this is not the exit that `expect` may ask for.
            Err(error) => {
                return Err(Failure::untried(format!(
                    "no token for the ServiceAccount {namespace}/{account}: {error}"
                ))
                .into());
            }
        }
    }
}

async fn stored_token(api: &Api, root: &str, account: &str) -> Result<Option<String>, ApiError> {
    for reference in list(&api.get(account).await?["secrets"]) {
        let secret =
            api.get(&format!("{root}/secrets/{}", segment(text(&reference["name"])))).await.unwrap_or_default();
        if secret["type"] == "kubernetes.io/service-account-token" {
            let token = BASE64_STANDARD.decode(text(&secret["data"]["token"])).ok();
            return Ok(token.and_then(|token| String::from_utf8(token).ok()).filter(|token| !token.is_empty()));
        }
    }
    Ok(None)
}
