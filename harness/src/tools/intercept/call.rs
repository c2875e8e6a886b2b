//! Runs one call of a test tool, and leaves a record of it.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use kubematrix_core::suite::tools::{self, Invocation, Request, Tool, ToolVersion};
use kubematrix_core::suite::{CALL_OUTPUT, CALL_REPORT, ToolCall};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::signal::unix::{SignalKind, signal};

use super::install::{MARK_VARIABLE, Variables};
use super::{Exchange, Note, become_program, envtest, flags, kubeconfig};

/// Set while a tool runs tests. What a test starts is for that test to judge, so it is not met again.
pub(super) const CALL_VARIABLE: &str = "KUBEMATRIX_CALL";
/// How long the output may take to end after the tool has. A program that it left running may hold it open.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

type Rewrite = fn(&[u8]) -> Vec<u8>;

/// What becomes of a program's output.
#[derive(Clone, Copy)]
pub(super) enum Output<'a> {
    Untouched,
    /// Each line is also written to the file.
    Copied(&'a fs::File),
    /// As that, and the caller gets what the function makes of each line.
    Rewritten(&'a fs::File, Rewrite),
}

pub(super) fn is_within_a_call() -> bool {
    std::env::var_os(CALL_VARIABLE).is_some()
}

/// Begins the record of a call.
pub(super) fn begin(exchange: &Exchange, tool: Tool) -> Result<ToolCall> {
    let call = ToolCall {
        tool,
        folder: exchange.new_call_folder()?,
        package: String::new(),
        pattern: None,
        exit: None,
        audit_from: exchange.audit_length(),
        audit_to: None,
        own_files: Vec::new(),
    };
    fs::File::create(call.folder.join(CALL_OUTPUT))?;
    exchange.save_call(&call)?;
    Ok(call)
}

pub(super) fn end(exchange: &Exchange, mut call: ToolCall, code: i32) -> Result<i32> {
    call.exit = Some(code);
    call.audit_to = Some(exchange.audit_length());
    exchange.save_call(&call)?;
    Ok(code)
}

/// Refuses to run tests against another cluster, which may be one that matters.
pub(super) fn check_aim(exchange: &Exchange, tool: Tool) -> Result<()> {
    if let Some(server) = kubeconfig::server(&kubeconfig::files(exchange, None), None, None)
        && !exchange.is_ours(&server)
    {
        exchange.note(&Note::Elsewhere { who: tool.to_string(), server: server.clone() })?;
        bail!("{tool} is not run, since $KUBECONFIG leads to {server} and not to the cluster under test");
    }
    Ok(())
}

/// What a tool needs in its environment, whatever the wrapper has made of it.
pub(super) fn variables(exchange: &Exchange, call: &ToolCall) -> Variables {
    let mut variables = envtest::variables(exchange);
    variables.extend([(CALL_VARIABLE, call.folder.clone().into()), (MARK_VARIABLE, exchange.dir().into())]);
    for (name, path) in [("KUBECONFIG", exchange.kubeconfig()), ("REPORT_DIR", exchange.report_dir())] {
        if std::env::var_os(name).is_none_or(|value| value.is_empty()) {
            variables.push((name, path.into()));
        }
    }
    variables
}

fn version_of(program: &Path) -> Option<ToolVersion> {
    let output = Command::new(program).arg("version").stdin(Stdio::null()).output().ok()?;
    tools::version_in(&String::from_utf8_lossy(&output.stdout))
}

/// Ginkgo, KUTTL or Chainsaw.
pub(super) fn run_tool(exchange: &Exchange, tool: Tool, program: &Path, args: &[OsString]) -> Result<i32> {
    let given = flags(args);
    if is_within_a_call() || !tool.is_testing(&given) {
        return become_program(Command::new(program).args(args));
    }
    check_aim(exchange, tool)?;
    let dir = std::env::current_dir()?;
    let call = begin(exchange, tool)?;
    let request = Request {
        folder: &call.folder,
        dir: &dir,
        version: version_of(program),
        wanted: &exchange.settings.wanted,
        envtest: exchange.settings.envtest,
    };
    let invocation = match tool {
        Tool::Ginkgo => tools::ginkgo(given, &request),
        Tool::Chainsaw => tools::chainsaw(given, &request),
        _ => {
            exchange.set_aside_kuttls_file(&dir)?;
            tools::kuttl(given, &request)
        }
    };
    run(exchange, call, Command::new(program), invocation, None)
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|data| data.modified()).ok()
}

/// Runs a call to its end, and takes its report into its folder.
pub(super) fn run(
    exchange: &Exchange,
    mut call: ToolCall,
    mut command: Command,
    invocation: Invocation,
    rewrite: Option<Rewrite>,
) -> Result<i32> {
    let Invocation { args, report, own_files } = invocation;
    call.own_files = own_files;
    exchange.save_call(&call)?;
    command.args(args.0).envs(variables(exchange, &call));
    let earlier = report.as_deref().and_then(modified);
    let copy = fs::File::options().append(true).open(call.folder.join(CALL_OUTPUT))?;
    let output = rewrite.map_or(Output::Copied(&copy), |rewrite| Output::Rewritten(&copy, rewrite));
    let code = supervise(command, output)?;

    let kept: PathBuf = call.folder.join(CALL_REPORT);
    if let Some(report) = report.filter(|report| *report != kept && modified(report) > earlier) {
        fs::copy(&report, &kept)?;
        if !call.own_files.contains(&report) {
            fs::remove_file(&report)?;
        }
    }
    end(exchange, call, code)
}

/// Runs a program in our place, and passes on the signals that we get. Returns its exit code as a shell would.
pub(super) fn supervise(command: Command, output: Output<'_>) -> Result<i32> {
    let mut command = tokio::process::Command::from(command);
    if !matches!(output, Output::Untouched) {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let program = command.as_std().get_program().to_owned();
        let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        let pid = Pid::from_raw(child.id().context("it has no id")? as i32);
        for passed_on in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP] {
            let mut received = signal(SignalKind::from_raw(passed_on as i32))?;
            tokio::spawn(async move {
                while received.recv().await.is_some() {
                    let _ = kill(pid, passed_on);
                }
            });
        }
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let copied = async {
            tokio::join!(pass_on(stdout, std::io::stdout(), output), pass_on(stderr, std::io::stderr(), output));
        };
        let overdue = async {
            let _ = child.wait().await;
            tokio::time::sleep(DRAIN_LIMIT).await;
        };
        tokio::select! {
            biased;
            () = copied => {}
            () = overdue => {}
        }
        let status = child.wait().await?;
        Ok(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1))
    })
}

/// A reader that has gone, as `head` does, is no reason to lose the rest.
async fn pass_on(from: Option<impl AsyncRead + Unpin>, mut to: impl Write, output: Output<'_>) {
    let (Some(from), Output::Copied(mut copy) | Output::Rewritten(mut copy, _)) = (from, output) else { return };
    let mut lines = BufReader::new(from);
    let mut line = Vec::new();
    while let Ok(1..) = lines.read_until(b'\n', &mut line).await {
        let _ = copy.write_all(&line);
        if let Output::Rewritten(_, rewrite) = output {
            line = rewrite(&line);
        }
        let _ = to.write_all(&line).and_then(|()| to.flush());
        line.clear();
    }
}
