//! The logic of kubematrix that needs no cluster, process or clock: it reads the input, plans, judges and reports.
//! It exists for the `kubematrix` command and is not a stable interface.

pub mod backend;
pub mod bisect;
pub mod catalog;
pub mod config;
pub mod crd;
pub mod diagnostic;
pub mod discover;
pub mod health;
pub mod judge;
pub mod manifest;
pub mod matcher;
pub mod object;
pub mod plan;
pub mod pod;
pub mod probe;
pub mod provenance;
pub mod query;
pub mod redact;
pub mod release;
pub mod report;
pub mod results;
pub mod scenario;
pub mod settings;
pub mod shell;
pub mod suite;
pub mod text;
pub mod version;
pub mod writes;
pub mod yaml;
