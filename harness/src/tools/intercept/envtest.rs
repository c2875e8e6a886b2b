//! The programs from which a suite boots its own control plane, as controller-runtime's envtest does.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use kubematrix_core::suite::Flags;

use super::install::Variables;
use super::{Answer, Ask, Exchange, Note, become_program, flags};

/// Each program, and the variable that envtest prefers to `KUBEBUILDER_ASSETS` for it.
const PROGRAMS: [(&str, &str); 3] =
    [("kube-apiserver", "TEST_ASSET_KUBE_APISERVER"), ("etcd", "TEST_ASSET_ETCD"), ("kubectl", "TEST_ASSET_KUBECTL")];
const START_TIMEOUT: &str = "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT";

fn assets(exchange: &Exchange) -> PathBuf {
    exchange.dir().join("assets")
}

pub(super) fn install(exchange: &Exchange, inherited: impl Fn(&str) -> Option<OsString>) -> Result<Variables> {
    for (program, _) in PROGRAMS {
        exchange.write_script(&assets(exchange), program)?;
    }
    let mut variables = variables(exchange);
    // setup-envtest then prints our folder, and downloads nothing.
    variables.push(("ENVTEST_USE_ENV", "true".into()));
    // Its 20 seconds do not allow for the download of the programs.
    variables.push((START_TIMEOUT, inherited(START_TIMEOUT).unwrap_or_else(|| "10m".into())));
    if exchange.settings.envtest {
        variables.push(("USE_EXISTING_CLUSTER", "false".into()));
    }
    Ok(variables)
}

/// What leads to these programs.
pub(super) fn variables(exchange: &Exchange) -> Variables {
    let mut variables: Variables = vec![("KUBEBUILDER_ASSETS", assets(exchange).into())];
    for (program, variable) in PROGRAMS {
        variables.push((variable, assets(exchange).join(program).into()));
    }
    variables
}

/// The ports on which an API server with these arguments listens.
fn ports_in(args: &Flags) -> Vec<u16> {
    let mut ports = Vec::new();
    for (flag, default) in [("secure-port", "6443"), ("insecure-port", "0")] {
        ports.extend(args.value(flag).unwrap_or(default).parse::<u16>().ok());
    }
    ports
}

pub(super) fn run(exchange: &Exchange, program: &str, args: &[OsString]) -> Result<i32> {
    let path = match exchange.ask(&Ask::Programs)? {
        Answer::Programs { etcd, .. } if program == "etcd" => etcd,
        Answer::Programs { apiserver, .. } => apiserver,
        Answer::Done(why) | Answer::Refused(why) => bail!(why),
    };
    // envtest also runs the server just to ask which flags it has.
    let given = flags(args);
    if given.has("etcd-servers") {
        exchange.note(&Note::ServerStarted { ports: ports_in(&given) })?;
    }
    become_program(Command::new(path).args(args))
}
