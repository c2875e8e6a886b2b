//! How many clusters work at once.

use kubematrix_core::backend::Backend;

use crate::cluster::engine::Facts;
use crate::cluster::{Context, Spec};
use crate::host;

/// The 128 that Ubuntu allows run out at about the fourth node.
const INOTIFY_INSTANCES_PER_NODE: u64 = 40;

/// What the machine that runs the clusters has for them.
pub struct Room {
    cores: usize,
    memory: Option<u64>,
    inotify_instances: Option<u64>,
}

impl Room {
    pub async fn for_clusters(specs: &[Spec], context: &Context) -> Self {
        let inotify_instances = host::inotify_setting("max_user_instances");
        let here = Self { cores: host::cores(), memory: host::free_memory(), inotify_instances };
        let in_containers = |spec: &Spec| !matches!(spec.backend, Backend::Process | Backend::Existing);
        if specs.iter().any(in_containers)
            && let Ok(engine) = context.engine().await
        {
            return here.within(&engine.facts);
        }
        here
    }

    /// An engine in a virtual machine has only a part of this host.
    fn within(self, engine: &Facts) -> Self {
        let cores = engine.cores.map_or(self.cores, |cores| cores.min(self.cores));
        Self { cores, memory: self.memory.into_iter().chain(engine.mem_total).min(), ..self }
    }

    /// The number, and what to tell the user of it. A number that was asked for stands.
    pub fn jobs(&self, asked: Option<usize>, specs: &[Spec]) -> (usize, Option<String>) {
        let jobs = asked.unwrap_or_else(|| self.by_cores_and_memory(specs));
        let mut sizes: Vec<u64> = specs.iter().map(|spec| real_nodes(spec) * INOTIFY_INSTANCES_PER_NODE).collect();
        sizes.sort_by_key(|size| std::cmp::Reverse(*size));
        let needed: u64 = sizes.iter().take(jobs).sum();
        let Some(instances) = self.inotify_instances.filter(|instances| *instances < needed) else {
            return (jobs, None);
        };
        let nodes = instances / INOTIFY_INSTANCES_PER_NODE;
        let advice = format!(
            "fs.inotify.max_user_instances is {instances}, enough for about {nodes} nodes at once; \
             for more, run `sudo sysctl fs.inotify.max_user_instances={}`",
            needed.max(512)
        );
        (asked.unwrap_or(((instances / sizes[0]) as usize).max(1)), Some(advice))
    }

    /// A cluster spends much of its time waiting, so a core can take two, unless they have real nodes.
    fn by_cores_and_memory(&self, specs: &[Spec]) -> usize {
        let uses = |backend| specs.iter().any(|spec| spec.backend == backend);
        let (by_cores, bytes_each) = if uses(Backend::Kind) {
            (self.cores / 2, 2 << 30)
        } else if uses(Backend::Hybrid) {
            (self.cores, 1500 << 20)
        } else {
            (self.cores * 2, 900 << 20)
        };
        self.memory.map_or(by_cores, |free| by_cores.min((free / bytes_each) as usize)).max(1)
    }
}

/// How many kubelets a cluster starts on this machine.
fn real_nodes(spec: &Spec) -> u64 {
    let listed = spec.settings.kind_config.as_ref().and_then(|config| config["nodes"].as_array());
    match spec.backend {
        Backend::Kind => listed.map_or(u64::from(spec.settings.workers) + 1, |nodes| nodes.len() as u64),
        Backend::Hybrid => u64::from(spec.settings.workers) + 1,
        Backend::Process | Backend::Testcontainers | Backend::Existing => 0,
    }
}

#[cfg(test)]
mod tests {
    use kubematrix_core::version::Version;

    use super::*;

    fn specs(backend: Backend, count: u32) -> Vec<Spec> {
        (0..count).map(|patch| Spec::plain(backend, Version { minor: 22, patch })).collect()
    }

    #[test]
    fn few_inotify_instances_mean_fewer_nodes_at_once() {
        let ubuntu = Room { cores: 16, memory: None, inotify_instances: Some(128) };
        let mut eleven = specs(Backend::Kind, 11);
        let (jobs, advice) = ubuntu.jobs(None, &eleven);
        assert_eq!(jobs, 3);
        assert!(advice.unwrap().ends_with("`sudo sysctl fs.inotify.max_user_instances=512`"));
        assert!(matches!(ubuntu.jobs(Some(6), &eleven), (6, Some(_))));
        assert_eq!(ubuntu.jobs(None, &eleven[..3]), (8, None));
        assert_eq!(ubuntu.jobs(None, &specs(Backend::Hybrid, 11)).0, 3);
        assert_eq!(ubuntu.jobs(None, &specs(Backend::Process, 11)), (32, None));
        assert_eq!(Room { inotify_instances: Some(512), ..ubuntu }.jobs(None, &eleven), (8, None));
        eleven[5].settings.workers = 3;
        assert_eq!(ubuntu.jobs(None, &eleven).0, 1);
    }

    #[test]
    fn an_engine_in_a_virtual_machine_sets_the_cores_and_the_memory() {
        let jobs = |info: &str| {
            let mac = Room { cores: 12, memory: None, inotify_instances: None };
            mac.within(&serde_json::from_str(info).unwrap()).jobs(None, &specs(Backend::Kind, 11)).0
        };
        assert_eq!(jobs(r#"{"NCPU": 4, "MemTotal": 17179869184}"#), 2);
        assert_eq!(jobs(r#"{"NCPU": 12, "MemTotal": 8217751552}"#), 3);
    }
}
