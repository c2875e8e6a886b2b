//! An operator for a replicated store, and the store's member program.
//!
//! The operator uses only requests that Kubernetes 1.12 understands: no server-side apply, no schema defaults.

pub mod controller;
pub mod http;
pub mod member;
pub mod preflight;
pub mod service;
pub mod store;
pub mod voting;
pub mod webhook;
mod workload;
