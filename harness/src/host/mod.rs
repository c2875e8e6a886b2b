//! This machine: child processes, their output, and the run's temporary folder.

mod capture;
mod child;
pub mod log;
mod marks;
pub mod threads;
pub(crate) mod watchdog;
mod workdir;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;

use rustls::crypto::CryptoProvider;

pub use capture::{Capture, tail_of_file};

pub use child::{Child, Finished, Program, describe_exit, run};
pub use workdir::{Workdir, run_id};

/// The variables by which programs find a proxy, which is for downloads and never for a cluster.
pub const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

/// A loopback port that is free now. Someone else may still take it first.
pub fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Bytes of memory that new processes can have, where the system tells.
pub fn free_memory() -> Option<u64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let info = read("/proc/meminfo")?;
    let available = info.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let available = available.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10;
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    limits.into_iter().filter_map(|path| read(path)?.trim().parse().ok()).chain([available]).min()
}

/// One of Linux's `fs.inotify` settings.
pub fn inotify_setting(name: &str) -> Option<u64> {
    std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}")).ok()?.trim().parse().ok()
}

/// The cryptography that TLS uses. The first call installs it for the whole process.
pub fn crypto() -> &'static CryptoProvider {
    static PROVIDER: LazyLock<CryptoProvider> = LazyLock::new(|| {
        #[expect(deprecated, reason = "ring lacks post-quantum algorithms, but it is what kube is built with")]
        let provider = rustls::crypto::ring::default_provider();
        let _ = provider.clone().install_default();
        provider
    });
    &PROVIDER
}

/// 128 random bits in hex, for tokens.
pub fn secret() -> String {
    let mut bytes = [0; 16];
    crypto().secure_random.fill(&mut bytes).expect("the system has a random number generator");
    hex::encode(bytes)
}
