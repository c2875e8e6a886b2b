//! The phases of a release's life.

mod install;
