//! A post-renderer that moves Services' fixed addresses into the cluster's range. It is this program itself.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::{Context as _, Result};
use kubematrix_core::release::standins;
use serde_json::json;

use super::Helm;
use crate::tools::Shell;

/// The hidden command, and the name of the plugin that runs it.
pub const MOVE_ADDRESSES: &str = "move-addresses";

impl Helm {
    /// The flags with which Helm moves these addresses, for a command that is aimed through `shell`.
    pub(crate) fn moving(&self, shell: &Shell<'_>, moved: &BTreeMap<Ipv4Addr, Ipv4Addr>) -> Result<Vec<OsString>> {
        if moved.is_empty() {
            return Ok(Vec::new());
        }
        let own_program = std::env::current_exe()?;
        let renderer = if self.is_helm_3() {
            own_program.into_os_string()
        } else {
            // Helm 4 takes only a plugin's name.
            let plugin = json!({
                "apiVersion": "v1", "type": "postrenderer/v1", "name": MOVE_ADDRESSES, "version": "1.0.0",
                "runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": own_program}]},
            });
            let folder = shell.dir().join("HELM_DATA_HOME/plugins").join(MOVE_ADDRESSES);
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("plugin.yaml"), serde_yaml::to_string(&plugin)?)?;
            MOVE_ADDRESSES.into()
        };
        let mut flags =
            vec!["--post-renderer".into(), renderer, format!("--post-renderer-args={MOVE_ADDRESSES}").into()];
        for (from, to) in moved {
            flags.push(format!("--post-renderer-args={from}={to}").into());
        }
        Ok(flags)
    }
}

/// Copies standard input to standard output. Each of `moves` is `FROM=TO`.
pub fn move_addresses(moves: &[String]) -> Result<()> {
    let mut moved = BTreeMap::new();
    for pair in moves {
        let (from, to) = pair.split_once('=').context("a move is FROM=TO")?;
        moved.insert(from.parse()?, to.parse()?);
    }
    let rendered = std::io::read_to_string(std::io::stdin())?;
    std::io::stdout().write_all(standins::with_moved_addresses(&rendered, &moved).as_bytes())?;
    Ok(())
}
