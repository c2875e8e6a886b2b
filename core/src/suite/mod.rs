//! Other people's test suites: how each tool is called, how its report is read, and what the tests come to.

mod calls;
mod collect;
mod flags;
mod ginkgo;
mod go;
mod harness;
mod junit;
mod ledger;
mod names;
mod printed;
mod pytest;
pub mod tools;
mod unstarted;

pub use self::calls::{CALL_OUTPUT, CALL_REPORT, ToolCall};
pub use self::collect::{Collector, Report, Tally, without_colours};
pub use self::flags::Flags;
pub use self::junit::read_file as read_junit;
pub use self::ledger::{Choice, Exited, Ledger};
pub use self::printed::Printed;
pub use self::unstarted::Unstarted;

#[cfg(test)]
mod tests;
