//! The cell's kubectl, with a note if it is aimed at another cluster.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use kubematrix_core::suite::Flags;
use kubematrix_core::suite::tools::Tool;

use super::call::{self, Output};
use super::{Exchange, Note, become_program, flags, kubeconfig, real_program};
use crate::host;

const FLAGS_WITH_VALUE: [&str; 9] = ["kubeconfig", "context", "cluster", "user", "server", "s", "namespace", "n", "v"];
/// These subcommands ask no server.
const OFFLINE: [&str; 6] = ["completion", "config", "help", "kustomize", "options", "plugin"];
const DEFAULT_PROXY_PORT: u16 = 8001;

pub(super) fn run(exchange: &Exchange, args: &[OsString]) -> Result<i32> {
    let given = flags(args);
    // Its plugins would inherit the home folder that holds kubectl's cache, and so lose Go's.
    if given.0.first().is_some_and(|first| first == "kuttl") {
        let program = real_program(exchange, "kubectl-kuttl").or_else(|_| which::which("kubectl-kuttl"));
        if let Some(program) = program.ok().filter(|program| !program.starts_with(exchange.bin())) {
            return call::run_tool(exchange, Tool::Kuttl, &program, &args[1..]);
        }
    }
    let mut command = Command::new(&exchange.settings.kubectl);
    command.args(args);
    if std::env::var_os("KUBECONFIG").is_none_or(|files| files.is_empty()) {
        command.env("KUBECONFIG", exchange.kubeconfig());
    }
    let Some(server) = server_of(exchange, &given).filter(|server| !exchange.is_ours(server)) else {
        if given.subcommand(&FLAGS_WITH_VALUE) == Some("proxy") {
            note_proxy(exchange, &given, &mut command)?;
        }
        return become_program(&mut command);
    };
    let note = exchange.note(&Note::Elsewhere { who: "kubectl".into(), server })?;
    let code = call::supervise(command, Output::Untouched)?;
    // A test may well try a server that is not there.
    if code == 1 {
        std::fs::remove_file(note)?;
    }
    Ok(code)
}

/// Where the proxy would pick its port, we pick it, so that no other port is taken for the cell's cluster.
fn note_proxy(exchange: &Exchange, args: &Flags, command: &mut Command) -> Result<()> {
    let asked = args.value("port").or(args.value("p")).and_then(|port| port.parse().ok());
    let mut port = asked.unwrap_or(DEFAULT_PROXY_PORT);
    if port == 0 {
        port = host::free_port()?;
        command.arg(format!("--port={port}"));
    }
    exchange.note(&Note::Proxy { port })?;
    Ok(())
}

/// The server that a call will ask, if any.
fn server_of(exchange: &Exchange, args: &Flags) -> Option<String> {
    let subcommand = args.subcommand(&FLAGS_WITH_VALUE)?;
    if OFFLINE.contains(&subcommand) || args.has("client") || args.has("local") || args.has("help") {
        return None;
    }
    let files = kubeconfig::files(exchange, args.value("kubeconfig"));
    let named = args.value("server").or(args.value("s")).map(String::from);
    named.or_else(|| kubeconfig::server(&files, args.value("context"), args.value("cluster")))
}
