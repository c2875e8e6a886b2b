//! Boots clusters, lends them to a [`Workload`]'s items, resets them in between and takes them down.

mod jobs;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use futures::future::join_all;
use kubematrix_core::results::NodeKind;
use kubematrix_core::scenario::Isolation;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::jobs::Room;
use super::events::{Event, Events};
use crate::cluster::{self, Context, Lease, Providers, Spec};
use crate::host::{self, threads};

/// Another cluster of a kind that is already up is booted only for at least this many waiting items each.
const WORTH_A_BOOT: usize = 5;
/// Or for this many, if they mostly wait.
const WAITS_WORTH_A_BOOT: usize = 3;

const HOUSEKEEPING_LIMIT: Duration = Duration::from_secs(300);

/// What one item of work asks of its cluster.
#[derive(Clone, Debug)]
pub struct Demand {
    pub spec: Spec,
    pub isolation: Isolation,
    /// It leaves the cluster unfit for reuse, as an upgrade does.
    pub consumes: bool,
    /// It takes long and leaves its core idle for most of that, as Helm does while hooks run.
    pub mostly_waits: bool,
    /// A guess at its length in any unit. The longest start first.
    pub cost: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Done {
    /// Run the item again, on a clean cluster.
    pub again: bool,
    /// The cluster cannot be trusted any more.
    pub spoilt: bool,
}

#[async_trait]
pub trait Workload: Sync {
    /// Runs once on each cluster whose spec has `setup`.
    async fn setup(&self, _lease: &Lease) -> Result<()> {
        Ok(())
    }

    /// Runs the item at an index of the demands. It gets the reason instead of a cluster if none came up.
    async fn run(&self, item: usize, lease: Result<&Lease, &str>) -> Done;
}

pub struct Pool {
    pub context: Arc<Context>,
    pub providers: Providers,
    pub events: Events,
    /// How many clusters work at once. The default follows the cores and the free memory.
    pub jobs: Option<usize>,
    /// Once this is cancelled no item starts.
    pub stop: CancellationToken,
    /// Clean clusters that are kept for the next run; none if they are not kept.
    pub idle: Option<Mutex<Vec<Lease>>>,
}

/// Items that can use one cluster after each other.
struct Queue {
    spec: Spec,
    waiting: VecDeque<usize>,
    clusters: usize,
}

struct Run<'a> {
    pool: &'a Pool,
    demands: &'a [Demand],
    workload: &'a dyn Workload,
    queues: Mutex<Vec<Queue>>,
    jobs: usize,
}

fn queues(demands: &[Demand]) -> Vec<Queue> {
    let mut order: Vec<usize> = (0..demands.len()).collect();
    order.sort_by_key(|item| (demands[*item].consumes, demands[*item].isolation != Isolation::Namespace));
    let mut queues: Vec<Queue> = Vec::new();
    for item in order {
        let Demand { spec, isolation, .. } = &demands[item];
        let ends_it = |item: &usize| demands[*item].consumes || demands[*item].isolation == Isolation::Fresh;
        let has_room = |queue: &&mut Queue| {
            !spec.backend.abilities().disposable
                || (*isolation != Isolation::Fresh && !queue.waiting.back().is_some_and(ends_it))
        };
        match queues.iter_mut().filter(|queue| queue.spec == *spec).find(has_room) {
            Some(queue) => queue.waiting.push_back(item),
            None => queues.push(Queue { spec: spec.clone(), waiting: [item].into(), clusters: 0 }),
        }
    }
    queues.sort_by_cached_key(|queue| {
        std::cmp::Reverse(queue.waiting.iter().map(|item| demands[*item].cost).sum::<usize>())
    });
    queues
}

impl Pool {
    /// Each cluster, and each item that shares one, gets a thread. The calling task is blocked meanwhile.
    pub async fn run(&self, demands: &[Demand], workload: &dyn Workload) {
        let shared = demands.iter().any(|demand| !demand.spec.backend.abilities().disposable);
        let queues = queues(demands);
        let specs: Vec<Spec> = queues.iter().map(|queue| queue.spec.clone()).collect();
        let (jobs, advice) = Room::for_clusters(&specs, &self.context).await.jobs(self.jobs, &specs);
        if let Some(advice) = advice {
            self.events.send(Event::Notice(advice));
        }
        let versions = specs.iter().map(|spec| (spec.backend, spec.version)).collect();
        let footprint = cluster::footprint(&self.providers, versions).await;
        if footprint.is_large() {
            self.events.send(Event::Notice(format!("this run will {footprint}")));
        }
        let clusters = jobs.min(queues.len()).max(1);
        self.context.cores_per_cluster.store(host::cores().div_ceil(clusters), Ordering::Relaxed);
        let run = Run { pool: self, demands, workload, queues: Mutex::new(queues), jobs };
        threads::each(if shared { 1 } else { jobs.min(demands.len()) }, async |_| run.lane().await);
    }

    /// Takes down the clusters that were kept.
    pub async fn close(&self) {
        let idle = self.idle.as_ref().map(|idle| std::mem::take(&mut *idle.lock()));
        join_all(idle.into_iter().flatten().map(|lease| self.release(lease))).await;
    }

    pub async fn boot(&self, spec: &Spec) -> Result<Lease> {
        let provider = self.providers.get(&spec.backend).context("the backend is not available")?;
        if spec.boots {
            self.events.send(Event::Booting(spec.clone()));
        }
        Lease::boot(&self.context, &**provider, spec).await
    }

    pub async fn release(&self, lease: Lease) {
        let Spec { backend, version, .. } = lease.spec;
        if let Err(error) = lease.release().await {
            self.events.send(Event::Notice(format!("cleaning up {version} on {backend} failed: {error:#}")));
        }
    }
}

/// Housekeeping on a cluster, given up if that dies or if it takes absurdly long.
async fn while_alive(lease: &Lease, work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        biased;
        done = tokio::time::timeout(HOUSEKEEPING_LIMIT, work) => done.context("it did not end")?,
        fault = lease.death() => Err(anyhow::anyhow!(fault)),
    }
}

impl Run<'_> {
    /// Works on one cluster at a time until nothing is left that it could help with.
    async fn lane(&self) {
        while let Some((queue, spec)) = self.join_queue() {
            match self.clean_cluster(&spec).await {
                Ok(Some(lease)) => self.drain(queue, lease).await,
                Ok(None) => {}
                Err(error) if self.leave_to_others(queue) => {
                    return self.pool.events.send(Event::Notice(format!("going on with one cluster fewer: {error:#}")));
                }
                Err(error) => {
                    while let Some(item) = self.take(queue, |_| true) {
                        self.workload.run(item, Err(&format!("{error:#}"))).await;
                    }
                }
            }
            self.queues.lock()[queue].clusters -= 1;
        }
    }

    fn join_queue(&self) -> Option<(usize, Spec)> {
        let mut queues = self.queues.lock();
        // A second cluster only helps while a core would otherwise be idle.
        let spare_core = queues.iter().map(|queue| queue.clusters).sum::<usize>() < host::cores().max(2);
        let worth_more = |queue: &Queue| {
            let cheap = queue.spec.backend.abilities().node == NodeKind::Simulated && self.pool.idle.is_none();
            let alone =
                queue.waiting.iter().filter(|item| self.demands[**item].isolation == Isolation::Cluster).count();
            let idling = queue.waiting.iter().filter(|item| self.demands[**item].mostly_waits).count();
            let clusters = queue.clusters + 1;
            cheap && ((spare_core && alone >= WORTH_A_BOOT * clusters) || idling >= WAITS_WORTH_A_BOOT * clusters)
        };
        let unserved = queues.iter().position(|queue| queue.clusters == 0 && !queue.waiting.is_empty());
        let at = unserved.or_else(|| queues.iter().position(worth_more)).filter(|_| !self.pool.stop.is_cancelled())?;
        queues[at].clusters += 1;
        Some((at, queues[at].spec.clone()))
    }

    /// Leaves a queue if another cluster works on it too.
    fn leave_to_others(&self, queue: usize) -> bool {
        let clusters = &mut self.queues.lock()[queue].clusters;
        let others = *clusters > 1;
        *clusters -= usize::from(others);
        others
    }

    fn take(&self, queue: usize, fits: impl Fn(&Demand) -> bool) -> Option<usize> {
        self.queues.lock()[queue]
            .waiting
            .pop_front_if(|item| !self.pool.stop.is_cancelled() && fits(&self.demands[*item]))
    }

    /// A cluster that is set up, or none if the run was stopped first.
    async fn clean_cluster(&self, spec: &Spec) -> Result<Option<Lease>> {
        let Self { pool, workload, .. } = self;
        if let Some(kept) =
            pool.idle.as_ref().and_then(|idle| idle.lock().extract_if(.., |lease| lease.spec == *spec).next())
        {
            return Ok(Some(kept));
        }
        let Some(booted) = pool.stop.run_until_cancelled(pool.boot(spec)).await else { return Ok(None) };
        let lease = booted.with_context(|| format!("{} did not come up on {}", spec.version, spec.backend))?;
        let prepared = async {
            if spec.setup {
                workload.setup(&lease).await?;
            }
            while_alive(&lease, lease.mark_clean()).await.context("the cluster's inventory could not be taken")
        };
        match pool.stop.run_until_cancelled(prepared).await {
            Some(Ok(())) => Ok(Some(lease)),
            unfinished => {
                pool.release(lease).await;
                unfinished.transpose().map(|_| None)
            }
        }
    }

    /// Runs a queue's items until it is empty or the cluster is spent.
    async fn drain(&self, queue: usize, lease: Lease) {
        let keep = self.pool.idle.as_ref();
        while let Some(item) = self.take(queue, |_| true) {
            let reusable = match self.demands[item].isolation {
                Isolation::Namespace => self.side_by_side(queue, item, &lease),
                _ => !self.run_item(queue, item, &lease).await.spoilt,
            };
            let wanted =
                !self.pool.stop.is_cancelled() && (keep.is_some() || !self.queues.lock()[queue].waiting.is_empty());
            let reset = if reusable && wanted {
                self.pool.stop.run_until_cancelled(while_alive(&lease, lease.reset())).await
            } else {
                None
            };
            if let Some(Err(error)) = &reset {
                let version = lease.spec.version;
                self.pool.events.send(Event::Notice(format!(
                    "a {version} cluster could not be reset and is not used again: {error:#}"
                )));
            }
            if !matches!(reset, Some(Ok(()))) {
                return self.pool.release(lease).await;
            }
        }
        match keep {
            Some(idle) => idle.lock().push(lease),
            None => self.pool.release(lease).await,
        }
    }

    async fn run_item(&self, queue: usize, item: usize, lease: &Lease) -> Done {
        let (done, demand) = (self.workload.run(item, Ok(lease)).await, &self.demands[item]);
        if done.again {
            self.queues.lock()[queue].waiting.push_front(item);
        }
        let spent = lease.why_spent().inspect(|why| tracing::debug!("the cluster is not used again: {why}"));
        Done {
            spoilt: done.spoilt || spent.is_some() || demand.consumes || demand.isolation == Isolation::Fresh,
            ..done
        }
    }

    /// Runs `first` and the items after it that need only a namespace, several at once. Returns whether the
    /// cluster can be reset and used again.
    fn side_by_side(&self, queue: usize, first: usize, lease: &Lease) -> bool {
        let spoilt = CancellationToken::new();
        // A retry, too, has to wait for the reset.
        let enough = spoilt.child_token();
        let next = || self.take(queue, |demand| demand.isolation == Isolation::Namespace && !enough.is_cancelled());
        let worker = async |number: usize| {
            let mut item = (number == 0).then_some(first);
            while let Some(taken) = item.take().or_else(next) {
                match self.run_item(queue, taken, lease).await {
                    Done { spoilt: true, .. } => spoilt.cancel(),
                    Done { again: true, .. } => enough.cancel(),
                    Done { .. } => {}
                }
            }
        };
        threads::each(self.jobs.min(self.demands.len()), worker);
        !spoilt.is_cancelled()
    }
}
