//! Tests of the `kubematrix` command, against real API servers wherever a cluster is involved.

mod backends;
mod check;
mod conformance;
mod containers;
mod operator;
mod reports;
mod support;
