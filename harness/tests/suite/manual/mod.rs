//! The manual says what the program does.

mod commands;
mod guides;
mod reference;
