//! Returning a cluster to the state that it had before a scenario, and proving it.
//!
//! Listing every kind would be most of the cost, so only those that the audit log shows writes to are listed.

mod edits;
mod inventory;
mod removal;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kubematrix_core::object;
use serde_json::Value;
use tokio::time::Instant;

use self::edits::Edits;
use self::inventory::{Inventory, Item, gather};
use super::Cluster;
use super::audit::{Cursor, Request};
use crate::poll::{Poll, millis};

const LIMIT: Duration = Duration::from_secs(30);
/// On a busy machine the limit alone could pass before each kind of object has had its turn.
const FEWEST_ROUNDS: u32 = 10;
/// How long controllers get to undo what they derived from a scenario's objects, such as aggregated roles.
const PATIENCE: Duration = Duration::from_secs(2);

/// The clean state of a cluster.
#[derive(Default)]
pub struct Baseline {
    inventory: Inventory,
    cursor: Cursor,
    /// The resources written since the cluster was last clean; none if that is not known.
    written: Option<BTreeSet<String>>,
    edits: Edits,
}

/// How a cluster differs from its baseline.
struct Difference {
    items: Vec<Item>,
    /// Objects of the baseline that are changed or gone.
    damaged: Vec<String>,
    errors: Vec<String>,
}

/// Whether it is the role `admin` before the controller manager has aggregated its rules.
fn is_unfilled_role(item: &Item) -> bool {
    let role = &item.object;
    object::name(role) == "admin" && !role["aggregationRule"].is_null() && role["rules"].is_null()
}

impl Baseline {
    /// Records the state, once the control plane has stopped filling it in.
    pub async fn take(cluster: &dyn Cluster) -> Result<Self> {
        let mut baseline = Self { cursor: Cursor::at_end(cluster.audit_log().as_deref()), ..Self::default() };
        let mut poll = Poll::within(LIMIT, millis(100));
        loop {
            let Difference { items, damaged, errors } = baseline.compare(cluster).await?;
            ensure!(errors.is_empty(), "{}", errors.join("; "));
            let lacks_rules = items.iter().any(is_unfilled_role);
            let has_news = items.iter().any(|item| baseline.is_extra(item) && item.resource.plural != "events");
            baseline.record(&items);

            // The next round lists only what is written meanwhile, and the roles if they are still to be filled.
            let mut to_list = BTreeSet::new();
            if lacks_rules {
                to_list.insert("clusterroles".to_owned());
            }
            baseline.written = Some(to_list);

            let is_steady = damaged.is_empty() && !lacks_rules && !has_news;
            if is_steady || !poll.again().await {
                baseline.edits = Edits::default();
                return Ok(baseline);
            }
        }
    }

    /// Takes a fresh list of the written resources in place of what was known of them.
    fn record(&mut self, items: &[Item]) {
        match &self.written {
            Some(listed) => self.inventory.retain(|_, entry| !listed.contains(&entry.plural)),
            None => self.inventory.clear(),
        }
        for item in items {
            self.inventory.insert(item.uid().to_owned(), item.entry());
        }
    }

    fn is_extra(&self, item: &Item) -> bool {
        !self.inventory.contains_key(item.uid())
    }

    fn is_intact(&self, item: &Item) -> bool {
        self.inventory.get(item.uid()).is_some_and(|entry| item.is_still(entry, self.edits.may_include(item)))
    }

    /// Reads on in the audit log. Returns the resources written since the last call.
    fn catch_up(&mut self, cluster: &dyn Cluster) -> BTreeSet<String> {
        let mut more = BTreeSet::new();
        let note = |request: Request| {
            self.edits.note(&request);
            more.extend(request.is_write().then_some(request.object_ref.resource));
        };
        let more = cluster.audit_log().and_then(|log| self.cursor.read(&log, note).ok()).map(|()| more);
        self.edits.unknown |= more.is_none();
        self.written = self.written.take().zip(more.clone()).map(|(known, more)| &known | &more);
        let more = more.unwrap_or_default();
        if self.written.is_none() || more.contains("customresourcedefinitions") || more.contains("apiservices") {
            cluster.access().api.forget_discovery();
        }
        more
    }

    async fn compare(&mut self, cluster: &dyn Cluster) -> Result<Difference> {
        self.catch_up(cluster);
        let (items, errors) = gather(&cluster.access().api, self.written.as_ref()).await?;
        let intact: BTreeSet<&str> = items.iter().filter(|item| self.is_intact(item)).map(Item::uid).collect();
        let listed =
            |plural: &String| plural != "events" && self.written.as_ref().is_none_or(|only| only.contains(plural));
        let damaged =
            self.inventory.iter().filter(|(uid, entry)| listed(&entry.plural) && !intact.contains(uid.as_str()));
        let damaged = damaged.map(|(_, entry)| entry.title.clone()).collect();
        Ok(Difference { items, damaged, errors })
    }

    pub async fn changed_objects(&mut self, cluster: &dyn Cluster) -> Result<Vec<Value>> {
        let items = self.compare(cluster).await?.items.into_iter();
        Ok(items.filter(|item| !self.is_intact(item)).map(|item| item.object).collect())
    }

    /// Removes what is new. It fails if that cannot be done or if anything that was there has changed.
    pub async fn restore(&mut self, cluster: &dyn Cluster) -> Result<()> {
        self.catch_up(cluster);
        if let Some(name) = self.edits.forced_crds.first() {
            bail!("the CRD {name} was changed while it was being deleted, so its objects may still be stored");
        }
        let api = cluster.access().api;
        let mut poll = Poll::within(LIMIT, millis(3)).slowing_to(millis(500));
        let mut last_removal = Instant::now();
        let mut rounds = 0;
        let mut second_looks = 0..3;
        loop {
            rounds += 1;
            let Difference { items, damaged, mut errors } = self.compare(cluster).await?;
            // Something may have been made in a resource that was not listed, or after it was.
            let listed = self.written.clone();
            let meanwhile = self.catch_up(cluster);
            let complete = errors.is_empty() && listed == self.written;
            let extra: Vec<&Item> = items.iter().filter(|item| self.is_extra(item)).collect();
            if !extra.is_empty() {
                errors.extend(removal::advance(&api, &extra, complete).await);
                errors
                    .extend(extra.iter().take(5).map(|item| format!("{} is still there", object::title(&item.object))));
                last_removal = Instant::now();
            } else if complete && damaged.is_empty() {
                // A controller that is still writing may have made something since the lists were read.
                let quiet = meanwhile.iter().all(|plural| plural == "events" || plural == "leases");
                if quiet || second_looks.next().is_none() {
                    (self.written, self.edits) = (Some(meanwhile), Edits::default());
                    return Ok(());
                }
            } else if complete && last_removal.elapsed() > PATIENCE {
                bail!("{} changed or went", damaged.join(", "));
            }
            // With nothing left to remove, it takes only a few more looks to know.
            let is_nearly_done = errors.is_empty();
            ensure!(poll.again().await || rounds < FEWEST_ROUNDS || is_nearly_done, "{}", errors.join("; "));
        }
    }
}
