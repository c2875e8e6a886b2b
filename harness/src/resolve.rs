//! Decides, before anything boots, which patch, backend and upgrade hops each cell gets, or why it cannot run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use kubematrix_core::backend::Backend;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::plan::{Cell, Plan};
use kubematrix_core::results::{CellResult, NodeKind, Reason, Status};
use kubematrix_core::scenario::{Needs, Script, Situation};
use kubematrix_core::version::{OLDEST_MINOR, Version, Wanted};

use crate::cluster::{self, Context, Offer, Providers, Spec};
use crate::store::Miss;

/// Where and with what a cell runs.
pub struct Placement {
    pub spec: Spec,
    pub script: Script,
    pub hops: HashMap<Wanted, Version>,
    /// The patch of the next minor, to which `check` may upgrade the cluster.
    pub check_hop: Option<Version>,
    /// The cluster to ask what each version that `checkApis` names serves.
    pub consulted: HashMap<Wanted, Spec>,
}

impl Placement {
    /// Every version that it boots or upgrades to, with its backend.
    pub fn clusters(&self) -> Vec<(Backend, Version)> {
        let booted = self.consulted.values().chain([&self.spec]).map(|spec| (spec.backend, spec.version));
        booted.chain(self.hops.values().map(|hop| (self.spec.backend, *hop))).collect()
    }

    /// Whether it would prove more on a real node than on the simulated one that it has.
    fn is_second_best(&self) -> bool {
        self.script.needs.prefers_containers && self.spec.backend.abilities().node == NodeKind::Simulated
    }
}

/// Why a cell does not run.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub status: Status,
    pub reason: Option<Reason>,
    pub message: String,
    /// The version that is missing, if it is not the cell's own, is optional.
    pub optional: bool,
    pub backend: Option<Backend>,
}

pub type Assignment = Result<Placement, Obstacle>;

/// Asks the backends, and remembers their answers.
pub struct Resolver {
    context: Arc<Context>,
    /// `--backend`.
    chosen: Option<Backend>,
    providers: Providers,
    offers: HashMap<(Backend, Wanted), Result<Offer, String>>,
    passed_over: BTreeMap<(Backend, String), BTreeSet<Wanted>>,
}

impl Obstacle {
    fn new(status: Status, reason: Reason, message: String) -> Self {
        Self { status, reason: Some(reason), message, optional: false, backend: None }
    }

    fn error(message: String) -> Self {
        Self { reason: None, ..Self::new(Status::Error, Reason::Version, message) }
    }

    /// Whether another backend might not meet it.
    fn is_of_the_backend(&self) -> bool {
        self.reason.is_some_and(|reason| reason != Reason::NotApplicable)
    }

    pub fn result_of(&self, cell: &Cell) -> CellResult {
        CellResult {
            status: self.status,
            reason: self.reason,
            message: self.message.clone(),
            optional: cell.optional || self.optional,
            backend: self.backend.map(|backend| backend.name().into()),
            node: self.backend.map(|backend| backend.abilities().node),
            ..cell.unrun()
        }
    }
}

impl From<InputError> for Obstacle {
    fn from(error: InputError) -> Self {
        Self::error(error.to_string())
    }
}

impl Resolver {
    pub fn new(context: &Arc<Context>, providers: Providers, chosen: Option<Backend>) -> Self {
        Self { context: context.clone(), chosen, providers, offers: HashMap::new(), passed_over: BTreeMap::new() }
    }

    pub fn providers(&self) -> &Providers {
        &self.providers
    }

    pub async fn offer(&mut self, backend: Backend, wanted: Wanted) -> Result<Offer, String> {
        if !self.offers.contains_key(&(backend, wanted)) {
            let offer = match self.providers.get(&backend) {
                Some(provider) => provider.offer(wanted).await.map_err(|error| format!("{error:#}")),
                None => Ok(Offer::PassedOver("it is not part of this build".into())),
            };
            match &offer {
                Ok(Offer::Ready(version)) => tracing::debug!("{backend} has {version} for {wanted}"),
                Ok(Offer::PassedOver(why) | Offer::Unavailable(why)) | Err(why) => {
                    tracing::debug!("{backend} cannot be used for {wanted}: {why}");
                }
            }
            self.offers.insert((backend, wanted), offer);
        }
        self.offers[&(backend, wanted)].clone()
    }

    /// One line for each cause for which a backend could not be used.
    pub fn passed_over(&self) -> Vec<String> {
        let line = |((backend, why), versions): (&(Backend, String), &BTreeSet<Wanted>)| {
            let versions: Vec<String> = versions.iter().map(Wanted::to_string).collect();
            format!("{backend} could not be used for {}: {why}", versions.join(", "))
        };
        self.passed_over.iter().map(line).collect()
    }

    pub async fn plan(&mut self, plan: &Plan) -> Vec<Assignment> {
        let mut assignments = Vec::new();
        for cell in &plan.cells {
            let assignment = self.cell(plan, cell).await;
            let title = cell.unrun().title();
            match &assignment {
                Ok(Placement { spec, .. }) => tracing::debug!("{title} gets {} on {}", spec.version, spec.backend),
                Err(obstacle) => tracing::debug!("{title} does not run: {}", obstacle.message),
            }
            assignments.push(assignment);
        }
        // A disk that fills up halfway would fail cells with all sorts of messages.
        let clusters = assignments.iter().flatten().flat_map(Placement::clusters).collect();
        if let Some(shortage) = cluster::footprint(&self.providers, clusters).await.shortage() {
            for assignment in assignments.iter_mut().filter(|assignment| assignment.is_ok()) {
                *assignment = Err(Obstacle::error(shortage.clone()));
            }
        }
        assignments
    }

    /// The first backend that can run the cell, or the most telling reason why none can.
    async fn cell(&mut self, plan: &Plan, cell: &Cell) -> Assignment {
        if !cell.may_apply() {
            return Err(not_for_this_version(cell));
        }
        let config = &self.context.config;
        let (mut backends, is_default) = match self.chosen {
            Some(chosen) => (vec![chosen], false),
            None => (config.backends(cell.kubernetes).to_vec(), config.named_backends(cell.kubernetes).is_none()),
        };
        let has_rivals = backends.len() > 1;
        // Unless it is named, hybrid changes nothing for a cell but that it runs where it would have been skipped.
        let spare = backends.pop_if(|last| is_default && *last == Backend::Hybrid);

        let mut obstacles = Vec::new();
        let mut second_best = None;
        for backend in backends {
            match self.cell_on(plan, cell, backend, has_rivals).await {
                Ok(placement) if placement.is_second_best() => second_best = second_best.or(Some(placement)),
                Err(obstacle) if obstacle.is_of_the_backend() => obstacles.push(obstacle),
                decided => return decided,
            }
        }
        if let Some(placement) = second_best {
            return Ok(placement);
        }
        if let Some(spare) = spare
            && let Some(skip) = obstacles.last().filter(|last| last.status == Status::Skipped)
        {
            let lacks_containers = skip.reason == Some(Reason::NeedsContainers);
            match self.cell_on(plan, cell, spare, has_rivals).await {
                // The cell is skipped for want of containers, as it would be if there were no hybrid.
                Err(obstacle) if lacks_containers && obstacle.status != Status::Error => {}
                Err(obstacle) if obstacle.is_of_the_backend() => obstacles.push(obstacle),
                decided => return decided,
            }
        }
        Err(most_telling(obstacles))
    }

    /// The patch that a backend has of a version.
    pub async fn version(&mut self, backend: Backend, wanted: Wanted, reason: Reason) -> Result<Version, Obstacle> {
        let why = match self.offer(backend, wanted).await.map_err(Obstacle::error)? {
            Offer::Ready(version) => return Ok(version),
            Offer::PassedOver(why) => format!("{backend} cannot be used: {why}"),
            Offer::Unavailable(why) => why,
        };
        Err(self.missing(wanted, reason, why))
    }

    fn missing(&self, wanted: Wanted, reason: Reason, why: String) -> Obstacle {
        let message = if reason == Reason::Hop { format!("it needs {wanted} too: {why}") } else { why };
        Obstacle {
            optional: self.context.config.is_optional(wanted),
            ..Obstacle::new(Status::Unavailable, reason, message)
        }
    }

    async fn cell_on(&mut self, plan: &Plan, cell: &Cell, backend: Backend, has_rivals: bool) -> Assignment {
        if let Ok(Offer::PassedOver(why)) = self.offer(backend, cell.kubernetes).await
            && has_rivals
        {
            self.passed_over.entry((backend, why)).or_default().insert(cell.kubernetes);
        }
        let (variant, version) = (&cell.variant, self.version(backend, cell.kubernetes, Reason::Version).await?);
        if variant.kubernetes.as_ref().is_some_and(|range| !range.contains(version)) {
            return Err(not_for_this_version(cell));
        }
        let situation = Situation { kubernetes: Some(version.into()), backend: Some(backend) };
        let mut script = variant.compile(situation)?;
        let needs = &mut script.needs;
        if let Some(setup) = plan.setup.as_ref().filter(|_| variant.setup) {
            let also = setup.compile(situation)?.needs;
            needs.containers = needs.containers.take().or(also.containers);
            needs.kubectls.extend(also.kubectls);
            needs.helm |= also.helm;
            needs.may_use_helm |= also.may_use_helm;
        }
        let skip = |reason, message| {
            Err(Obstacle { backend: Some(backend), ..Obstacle::new(Status::Skipped, reason, message) })
        };
        match (&*needs, backend.abilities()) {
            (Needs { steps: 0, .. }, _) => return skip(Reason::NotApplicable, "none of its steps applies here".into()),
            (Needs { linux: true, .. }, _) if !cfg!(target_os = "linux") => {
                return skip(Reason::Backend, "it has `requires: [linux]`, and this host runs another system".into());
            }
            (Needs { skew: Some(why), .. }, can) if !can.skews => {
                return skip(Reason::Backend, format!("only the backend hybrid can run another kubelet, and {why}"));
            }
            (Needs { containers: Some(why), .. }, can) if can.node == NodeKind::Simulated => {
                return skip(Reason::NeedsContainers, format!("it needs containers, and the node is simulated: {why}"));
            }
            (Needs { disposable: Some(why), .. }, can) if !can.disposable => {
                return skip(Reason::Backend, format!("an existing cluster is left as it is, and {why}"));
            }
            _ => {}
        }
        let mut kubelet = None;
        if let Some(wanted) = script.settings.kubelet.map(|skew| skew.from(version.minor)) {
            if wanted.minor < OLDEST_MINOR {
                return skip(
                    Reason::NotApplicable,
                    format!("its kubelet, {wanted}, is older than any that is supported"),
                );
            }
            let offer = self.providers[&backend].offer_kubelet(wanted).await;
            match offer.map_err(|error| Obstacle::error(format!("{error:#}")))? {
                Offer::Ready(found) => kubelet = Some(found),
                Offer::PassedOver(why) => return skip(Reason::Backend, format!("its kubelet cannot run: {why}")),
                Offer::Unavailable(why) => return Err(self.missing(wanted, Reason::Hop, why)),
            }
        }
        let (mut hops, mut consulted) = (HashMap::new(), HashMap::new());
        for &hop in &needs.hops {
            hops.insert(hop, self.version(backend, hop, Reason::Hop).await?);
        }
        // Where the next minor cannot be had, its own cell says so.
        let mut check_hop = None;
        if let Some(hop) = cell.hop.or_else(|| self.hop_of_the_verb(cell, needs))
            && let Ok(version) = self.version(backend, hop, Reason::Hop).await
        {
            hops.insert(hop, version);
            check_hop = Some(version);
        }
        for &target in &needs.consulted {
            // The cheapest server to ask has no real node.
            let asked = if matches!(self.offer(Backend::SIMULATED, target).await, Ok(Offer::Ready(_)))
                || backend == Backend::Existing
            {
                Backend::SIMULATED
            } else {
                backend
            };
            consulted.insert(target, Spec::plain(asked, self.version(asked, target, Reason::Hop).await?));
        }
        for &kubectl in &needs.kubectls {
            match self.context.locate_kubectl(kubectl).await {
                Ok(_) => {}
                Err(Miss::Lacking(why)) => return Err(self.missing(kubectl, Reason::Hop, why)),
                Err(Miss::Broken(error)) => return Err(Obstacle::error(format!("{error:#}"))),
            }
        }
        let simulate_jobs = variant.simulate_jobs && backend.abilities().node == NodeKind::Simulated;
        let settings = script.settings.clone();
        let is_only_envtest = script.needs.own_control_plane && script.needs.steps == 1 && script.finally.is_empty();
        let spec = match is_only_envtest && backend.abilities().disposable {
            true => Spec { boots: false, ..Spec::plain(backend, version) },
            false => Spec { backend, version, settings, kubelet, simulate_jobs, setup: variant.setup, boots: true },
        };
        Ok(Placement { spec, script, hops, check_hop, consulted })
    }

    /// The next minor in matrix.toml, if the scenario is one `check` of a chart. Other steps would meet another version
    /// than their cell's. `--k8s` does not count, so that a repro line asks the same.
    fn hop_of_the_verb(&self, cell: &Cell, needs: &Needs) -> Option<Wanted> {
        let is_one_check = cell.command.is_none() && needs.checks_releases && needs.helm && needs.steps == 1;
        let listed = is_one_check.then(|| self.context.config.versions(None))?.ok()?;
        listed.into_iter().rfind(|version| version.minor == cell.kubernetes.minor + 1)
    }
}

fn most_telling(mut obstacles: Vec<Obstacle>) -> Obstacle {
    for reason in [Reason::Hop, Reason::NeedsContainers, Reason::Backend] {
        let with_reason = obstacles.iter().filter(|obstacle| obstacle.reason == Some(reason));
        // Why hybrid cannot run a kubelet says more than that the others never do.
        if let Some(obstacle) = with_reason.min_by_key(|obstacle| obstacle.backend != Some(Backend::Hybrid)) {
            return obstacle.clone();
        }
    }
    obstacles.pop().unwrap_or_else(|| Obstacle::error("no backend is allowed".into()))
}

fn not_for_this_version(cell: &Cell) -> Obstacle {
    let range = cell.variant.kubernetes.as_ref().map(ToString::to_string).unwrap_or_default();
    Obstacle::new(Status::Skipped, Reason::NotApplicable, format!("the scenario is for {range}"))
}
