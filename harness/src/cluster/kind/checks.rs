//! What keeps a host from running kind nodes, each with its remedy.

use kubematrix_core::catalog;
use kubematrix_core::version::Wanted;

use crate::cluster::engine::{Engine, Facts};

/// Each setting, the least with which one node is tried (Linux's old defaults), and what kind advises.
const INOTIFY: [(&str, u64, u64); 2] = [("max_user_instances", 128, 512), ("max_user_watches", 8192, 524_288)];

pub fn cgroups(minor: u32, host: u8) -> Result<(), String> {
    if catalog::row(minor).cgroups.contains(&host) {
        return Ok(());
    }
    let (needed, unified) = if host == 2 { (1, 0) } else { (2, 1) };
    Err(format!(
        "the engine uses cgroup v{host} and this version's kubelet needs v{needed}; \
         boot the host with systemd.unified_cgroup_hierarchy={unified}"
    ))
}

/// `read` gives a setting's value, where this host has it.
pub fn inotify(read: impl Fn(&str) -> Option<u64>) -> Result<(), String> {
    for (name, least, advised) in INOTIFY {
        if let Some(value) = read(name).filter(|value| *value < least) {
            return Err(format!(
                "fs.inotify.{name} is {value}, too few for a node; run `sudo sysctl fs.inotify.{name}={advised}`"
            ));
        }
    }
    Ok(())
}

/// What kind itself demands of a rootless engine.
pub fn rootless(minor: u32, engine: &Facts) -> Result<(), String> {
    let versions = &catalog::behaviour().kind_runs_rootless;
    if !engine.is_rootless() {
        Ok(())
    } else if !versions.overlaps(Wanted::minor(minor)) {
        Err(format!("on a rootless engine kind boots only {versions}; use an engine that runs as root"))
    } else if engine.cgroups() != 2 || !engine.limits_containers() {
        Err("a rootless engine needs cgroup v2 and systemd's `Delegate=yes` for user@.service; set that".into())
    } else {
        Ok(())
    }
}

/// Starts a container of a local node image as kind would, but with nothing to do.
pub async fn privileges(engine: &Engine, image: &str) -> Result<(), String> {
    engine.try_privileged(image, "true", &[]).await.map(drop).map_err(|said| {
        format!("the engine cannot start a privileged container ({said}); use one that can, such as a newer Docker")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kubelet_is_held_against_the_hosts_cgroups() {
        assert!(cgroups(18, 2).unwrap_err().contains("unified_cgroup_hierarchy=0"));
        assert!(cgroups(35, 1).unwrap_err().contains("unified_cgroup_hierarchy=1"));
        assert_eq!([cgroups(18, 1), cgroups(19, 2), cgroups(34, 1)], [Ok(()), Ok(()), Ok(())]);
    }

    #[test]
    fn a_low_inotify_limit_is_named_with_the_command_that_raises_it() {
        let low = inotify(|name| Some(if name == "max_user_instances" { 16 } else { 8192 }));
        assert!(low.unwrap_err().ends_with("`sudo sysctl fs.inotify.max_user_instances=512`"));
        assert_eq!([inotify(|_| None), inotify(|_| Some(8192))], [Ok(()), Ok(())]);
    }
}
