//! The inside of the `kubematrix` command. What is public is so for the project's own tests and is not a stable
//! interface: the contract with users is the command line and the files that it reads and writes.
#![doc(hidden)]

pub mod api;
pub mod cli;
pub mod cluster;
pub mod host;
mod init;
mod poll;
mod release;
mod resolve;
mod runner;
mod scan;
mod step;
pub mod store;
pub mod tools;
