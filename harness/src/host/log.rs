//! The log of what kubematrix does: the programs that it runs, its waits, and its choices of backend and source.

use std::collections::VecDeque;
use std::io;

use kubematrix_core::redact::KNOWN;
use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::time::Uptime;
use tracing_subscriber::prelude::*;

const KEPT_LINES: usize = 20_000;

static KEPT: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());

/// Takes one event at each write.
struct Sink {
    is_verbose: bool,
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes).into_owned();
        if self.is_verbose {
            io::stderr().write_all(KNOWN.redact(&line).as_bytes())?;
        }
        let mut kept = KEPT.lock();
        if kept.len() == KEPT_LINES {
            kept.pop_front();
        }
        kept.push_back(line);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// From now on the log is kept, and with `is_verbose` also printed on standard error.
pub fn start(is_verbose: bool) {
    let lines = tracing_subscriber::fmt::layer().with_level(false).with_target(false).with_timer(Uptime::default());
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
    tracing_subscriber::registry().with(lines.with_writer(move || Sink { is_verbose })).with(ours).init();
}

/// The log so far, of all cells, without any secret that is known by now.
pub fn text() -> String {
    let lines: String = KEPT.lock().iter().map(String::as_str).collect();
    KNOWN.redact(&lines)
}
