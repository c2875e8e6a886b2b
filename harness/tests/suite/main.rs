//! Tests of the `kubematrix` command, against real API servers wherever a cluster is involved.

mod backends;
mod basic;
mod check;
mod conformance;
mod containers;
mod faults;
mod hosts;
mod hybrid;
mod input;
mod interactive;
mod isolation;
mod loopback;
mod manual;
mod operator;
mod reports;
mod secrets;
mod shipping;
mod suites;
mod support;
mod warnings;
