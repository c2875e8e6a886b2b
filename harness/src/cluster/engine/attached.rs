//! A `docker` command whose standard input and output are one connection.

use std::os::fd::OwnedFd;
use std::process::Stdio;

use anyhow::Result;
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::host::Child;

/// The command is killed when `process` is dropped.
pub struct Attached {
    pub stream: UnixStream,
    pub process: Child,
}

impl Attached {
    /// It takes the command, whose copies of the far end would keep the connection from ever closing.
    pub fn spawn(mut command: Command) -> Result<Self> {
        let (near, far) = std::os::unix::net::UnixStream::pair()?;
        command.stdin(OwnedFd::from(far.try_clone()?)).stdout(OwnedFd::from(far)).stderr(Stdio::null());
        let process = Child::spawn(&mut command)?;
        near.set_nonblocking(true)?;
        Ok(Self { stream: UnixStream::from_std(near)?, process })
    }
}
