//! The programs of ours that a suite finds first on its `PATH`. Each is a script that runs `kubematrix intercept`, so
//! this code runs in the suite's processes, and reaches the step only through the [`Exchange`].

mod call;
mod envtest;
mod exchange;
mod go;
mod install;
mod kind;
mod kubeconfig;
mod kubectl;
mod python;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use kubematrix_core::suite::Flags;
use kubematrix_core::suite::tools::Tool;

pub(crate) use self::exchange::{Answer, Ask, Exchange, Note, OwnExchange, Settings};
pub(crate) use self::install::MARK_VARIABLE;

/// The first argument of `kubematrix` when it stands in for a program.
const SUBCOMMAND: &str = "intercept";

/// This process's id, and on further lines each program that it has become. A version manager such as pyenv, asked for
/// the system's program, takes the first on `PATH` that is not its own. That is ours again.
const TRIED_VARIABLE: &str = "KUBEMATRIX_TRIED";

/// Stands in for a program, if that is what this process was started for.
pub fn main() -> Option<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().collect();
    let [_, subcommand, folder, role, args @ ..] = &words[..] else { return None };
    if subcommand != SUBCOMMAND {
        return None;
    }
    let role = role.to_string_lossy();
    let code = Exchange::open(folder.as_ref()).and_then(|exchange| act(&exchange, &role, args));
    Some(match code {
        Ok(code) => ExitCode::from(code as u8),
        Err(error) => {
            eprintln!("kubematrix: {error:#}");
            ExitCode::FAILURE
        }
    })
}

/// `role` is the name by which we were called, or the path of a tool. Returns the exit code.
fn act(exchange: &Exchange, role: &str, args: &[OsString]) -> Result<i32> {
    match role {
        "kind" => kind::run(exchange, &flags(args)).map(|()| 0),
        "kubectl" => kubectl::run(exchange, args),
        "etcd" | "kube-apiserver" => envtest::run(exchange, role, args),
        "python" | "python3" => python::interpreter(exchange, &real_program(exchange, role)?, args),
        go::EXEC_ROLE => go::binary(exchange, args),
        python::BEGIN_ROLE => python::begin(exchange).map(|()| 0),
        python::END_ROLE => python::end(exchange, &flags(args).0).map(|()| 0),
        _ => match Tool::of(role) {
            Some(Tool::Go) => go::command(exchange, &real_program(exchange, role)?, args),
            Some(Tool::Pytest) => python::pytest(exchange, &real_program(exchange, role)?, args),
            Some(tool) => call::run_tool(exchange, tool, &real_program(exchange, role)?, args),
            None => bail!("`{role}` is no program that is stood in for"),
        },
    }
}

fn flags(args: &[OsString]) -> Flags {
    Flags(args.iter().map(|word| word.to_string_lossy().into()).collect())
}

/// The program that would have run but for us. What comes before us on `PATH` may be a wrapper that has called us.
fn real_program(exchange: &Exchange, name: &str) -> Result<PathBuf> {
    let mut folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let ours = exchange.bin();
    if let Some(at) = folders.iter().position(|folder| *folder == ours) {
        folders.drain(..at);
    }
    folders.retain(|folder| *folder != ours);
    let path = std::env::join_paths(folders)?;
    let tried = tried_programs();
    let mut programs = which::which_in_all(name, Some(path), std::env::current_dir()?)?;
    let program = programs.find(|program| !tried.lines().any(|line| Path::new(line) == program));
    program.with_context(|| format!("cannot run `{name}`: there is no such program"))
}

/// The value of [`TRIED_VARIABLE`], or a new one if that is a parent's.
fn tried_programs() -> String {
    let start = format!("{}\n", std::process::id());
    std::env::var(TRIED_VARIABLE).ok().filter(|tried| tried.starts_with(&start)).unwrap_or(start)
}

/// Replaces this process, and so returns only an error.
fn become_program(command: &mut Command) -> Result<i32> {
    let program = command.get_program().display().to_string();
    let error = command.env(TRIED_VARIABLE, format!("{}{program}\n", tried_programs())).exec();
    Err(error).with_context(|| format!("cannot run {program}"))
}
