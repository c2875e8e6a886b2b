//! Administrators' credentials by which the audit log tells started programs from each other and from the steps.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use kubematrix_core::settings::Settings;

use crate::host;

/// The group that they are all in.
pub const GROUP: &str = "kubematrix:programs";
/// A server reads its tokens only when it starts, so there is a stock of them, and they are used in turn.
const STOCK: usize = 1000;

static SECRET: LazyLock<String> = LazyLock::new(host::secret);

pub struct Caller {
    pub uid: String,
    pub token: String,
}

impl Caller {
    fn numbered(number: usize) -> Self {
        Self { uid: format!("kubematrix-program-{number}"), token: format!("{number:03}{}", *SECRET) }
    }

    pub fn next() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self::numbered(COUNT.fetch_add(1, Ordering::Relaxed) % STOCK)
    }
}

/// The lines for `--token-auth-file`. Every caller has the administrator's name.
pub fn token_lines(administrator: &str) -> String {
    let mut lines = String::new();
    for Caller { uid, token } in (0..STOCK).map(Caller::numbered) {
        lines += &format!("{token},{administrator},{uid},\"system:masters,{GROUP}\"\n");
    }
    lines
}

/// Whether a cluster of ours with these settings still reads that file.
pub fn are_known(settings: &Settings) -> bool {
    const FLAG: &str = "token-auth-file";
    let in_kind_config = settings.kind_config.as_ref().is_some_and(|theirs| theirs.to_string().contains(FLAG));
    !settings.api_server_args.contains_key(FLAG) && !in_kind_config
}
