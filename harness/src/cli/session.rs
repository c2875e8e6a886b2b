//! What a command that may start clusters sets up first and takes down last.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Result;
use indicatif::MultiProgress;
use kubematrix_core::backend::Backend;
use kubematrix_core::config::Config;
use kubematrix_core::diagnostic::InputError;
use kubematrix_core::version::Wanted;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::select::Clusters;
use super::{Ending, Error, complain};
use crate::cluster::{self, Context};
use crate::host::Workdir;
use crate::host::watchdog::Watchdog;
use crate::resolve::Resolver;
use crate::runner::events::Events;
use crate::runner::pool::Pool;
use crate::store::Store;

pub struct Session {
    pub context: Arc<Context>,
    pub resolver: Resolver,
    /// Everything on stderr goes through this, so that it does not tear the bars.
    pub bars: MultiProgress,
    /// Cancelled by the first SIGINT, SIGTERM or SIGHUP. A second one ends the process at once.
    pub interrupt: CancellationToken,
    signal_code: Arc<AtomicU8>,
    _watchdog: Option<Watchdog>,
}

impl Session {
    pub fn open(mut config: Config, clusters: &Clusters) -> Result<Self, Error> {
        clusters.backend_for.iter().for_each(|(versions, backend)| config.insist_on(versions.clone(), *backend));
        let ((backend, existing), bars) = (clusters.choice()?, MultiProgress::new());
        let store = Store::from_env(bars.clone()).map_err(|error| InputError::new(format!("{error:#}")))?;
        cluster::engine::rehearses_cgroup_v2().map_err(InputError::new)?;
        let (interrupt, signal_code) = listen_for_signals()?;
        let workdir = Workdir::create()?;
        let watchdog = Watchdog::start(&workdir)?;
        let context = Context::new(Arc::new(config), store, workdir, existing);
        Ok(Self {
            resolver: Resolver::new(&context, cluster::providers(&context), backend),
            context,
            bars,
            interrupt,
            signal_code,
            _watchdog: Some(watchdog),
        })
    }

    /// A session that listens for no signal, on other providers than the backends' own.
    #[cfg(test)]
    pub fn with_providers(config: Config, providers: cluster::Providers) -> Result<Self> {
        let bars = MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden());
        let context = Context::new(Arc::new(config), Store::from_env(bars.clone())?, Workdir::create()?, None);
        Ok(Self {
            resolver: Resolver::new(&context, providers, None),
            context,
            bars,
            interrupt: CancellationToken::new(),
            signal_code: Arc::default(),
            _watchdog: None,
        })
    }

    /// Removes what killed runs have left, and returns the names.
    pub async fn sweep(&self) -> Vec<String> {
        let mut removed = Vec::new();
        for provider in self.resolver.providers().values() {
            removed.extend(provider.sweep(false).await);
        }
        removed.into_iter().chain(Workdir::sweep().iter().map(|dir| dir.display().to_string())).collect()
    }

    /// A pool that stops starting work on an interrupt. With `warm` it keeps its clusters between runs.
    pub fn pool(&self, events: Events, jobs: Option<usize>, warm: bool) -> Pool {
        let (context, providers) = (self.context.clone(), self.resolver.providers().clone());
        Pool { context, providers, events, jobs, stop: self.interrupt.child_token(), idle: warm.then(Mutex::default) }
    }

    /// The minor of the cluster that `--kubeconfig` names, if it does.
    pub async fn existing_version(&self) -> Result<Vec<Wanted>, Error> {
        let Some(existing) = self.resolver.providers().get(&Backend::Existing) else { return Ok(Vec::new()) };
        let version = self.unless_interrupted(existing.only_version()).await??;
        Ok(version.iter().map(|version| Wanted::minor(version.minor)).collect())
    }

    pub fn note(&self, text: &str) {
        self.bars.suspend(|| complain(text));
    }

    /// The error that ends a command after a signal.
    pub fn interrupted(&self) -> Error {
        Error::Interrupted(self.signal_code.load(Ordering::Relaxed))
    }

    /// Runs something that is simply dropped on an interrupt.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.interrupt.run_until_cancelled(work).await.ok_or_else(|| self.interrupted())
    }

    /// Removes whatever an interrupted boot has left, and passes the ending on.
    pub async fn close(self, ending: Ending) -> Ending {
        for provider in self.resolver.providers().values() {
            provider.sweep(true).await;
        }
        ending
    }
}

fn listen_for_signals() -> Result<(CancellationToken, Arc<AtomicU8>)> {
    let (interrupt, code) = (CancellationToken::new(), Arc::new(AtomicU8::new(0)));
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, interrupt, code) = (signal(kind)?, interrupt.clone(), code.clone());
        let own_code = 128 + kind.as_raw_value() as u8;
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if interrupt.is_cancelled() {
                    // The watchdog cleans up.
                    std::process::exit(own_code.into());
                }
                code.store(own_code, Ordering::Relaxed);
                interrupt.cancel();
                // `timeout` and terminals send one signal to the process and again to its group.
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
                while futures::FutureExt::now_or_never(signals.recv()).flatten().is_some() {}
            }
        });
    }
    Ok((interrupt, code))
}
