//! The inside of the `kubematrix` command. Its modules are public for the project's own tests and are not a stable
//! interface: the contract with users is the command line and the files that it reads and writes.
#![doc(hidden)]

pub mod api;
pub mod catalog;
pub mod check;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod diagnostic;
pub mod host;
pub mod init;
pub mod matcher;
pub mod plan;
pub mod redact;
pub mod report;
pub mod resolve;
pub mod results;
pub mod runner;
pub mod scan;
pub mod scenario;
pub mod step;
pub mod store;
pub mod text;
pub mod version;
pub mod yaml;
