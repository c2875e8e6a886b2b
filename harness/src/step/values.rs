//! A step's `values` and `set` as Helm's flags.

use std::ffi::OsString;

use kubematrix_core::yaml::{Kind, Node, Scalar};
use serde_json::Value;

use super::{Cell, Halt};
use crate::tools::file_flag;

/// Each of `values` is a file or a map. `set` is a map of values by their dotted path, or a list of `KEY=VALUE`.
pub fn flags(cell: &Cell<'_>, values: &[Node], set: Option<&Node>) -> Result<Vec<OsString>, Halt> {
    let mut flags = Vec::new();
    for values in values {
        let file = match values.is_map() {
            true => cell.shell.write("values.json", values.to_json()?.to_string())?,
            false => cell.files().find(values)?,
        };
        flags.push(file_flag("--values", &file).into());
    }
    let Some(set) = set else { return Ok(flags) };
    if !set.is_map() {
        for setting in set.items() {
            flags.push(format!("--set={}", setting.read::<String>()?).into());
        }
    }
    for (path, _, value) in set.entries() {
        flags.push(setting(path, value)?);
    }
    Ok(flags)
}

/// One value at its dotted path.
pub fn setting(path: &str, value: &Node) -> Result<OsString, Halt> {
    // As with `--set`, the tag 1.20 stays "1.20".
    let value = match &value.kind {
        Kind::Scalar(spelt, Scalar::Float(_)) => Value::from(&**spelt),
        _ => value.to_json()?,
    };
    Ok(format!("--set-json={path}={value}").into())
}
