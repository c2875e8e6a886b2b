//! `drain`, `uncordon`, `stopNode` and `startNode`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::VerbOptions;
use crate::diagnostic::InputError;
use crate::scenario::compile::Planning;
use crate::scenario::{Answer, Late, Selector, Target};

/// Cordons a node and evicts its Pods with the version's own kubectl. DaemonSets stay, and bare Pods and `emptyDir`
/// data go.
#[derive(Deserialize, JsonSchema)]
pub struct Drain {
    /// The node: `control-plane`, `worker`, `worker2`, a Node's name, or a target such as `pod/db-0` for the node of
    /// its first Pod.
    pub drain: Late<Target>,
    /// Chooses the objects of a target that has no name.
    #[serde(default)]
    pub selector: Late<Selector>,
}

/// Lets a drained node take Pods again.
#[derive(Deserialize, JsonSchema)]
pub struct Uncordon {
    /// The node. The target of an earlier `drain` still means the node that it meant there.
    pub uncordon: Late<Target>,
    /// Chooses the objects of a target that has no name.
    #[serde(default)]
    pub selector: Late<Selector>,
}

/// Loses a node without warning. Its containers are killed, and the cluster sees it as `NotReady` when the step ends.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StopNode {
    /// The node: `control-plane`, `worker`, `worker2`, a Node's name, or a target such as `pod/db-0` for the node of
    /// its first Pod.
    pub stop_node: Late<Target>,
    /// Chooses the objects of a target that has no name.
    #[serde(default)]
    pub selector: Late<Selector>,
}

/// Brings a stopped node back with its disks, and waits until it is ready.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartNode {
    /// The node. The target of an earlier `stopNode` still means the node that it meant there.
    pub start_node: Late<Target>,
    /// Chooses the objects of a target that has no name.
    #[serde(default)]
    pub selector: Late<Selector>,
}

/// A word with no selector is the name of a node, and needs no check.
fn plan_node(
    node: &Late<Target>,
    selector: &Late<Selector>,
    step: &mut Planning<'_, '_>,
    what: &str,
) -> Result<(), InputError> {
    step.changes_nodes(what);
    if selector.is_given() { node.check(selector) } else { Ok(()) }
}

impl VerbOptions for Drain {
    const ANSWERS: &[Answer] = &[Answer::Stdout];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        plan_node(&self.drain, &self.selector, step, "drains a node")
    }
}

impl VerbOptions for Uncordon {
    const ANSWERS: &[Answer] = &[Answer::Stdout];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        plan_node(&self.uncordon, &self.selector, step, "uncordons a node")
    }
}

impl VerbOptions for StopNode {
    const ANSWERS: &[Answer] = &[Answer::Stdout];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        plan_node(&self.stop_node, &self.selector, step, "stops a node")
    }
}

impl VerbOptions for StartNode {
    const ANSWERS: &[Answer] = &[Answer::Stdout];
    const SHOWS_SECRETS: bool = false;
    const SHELL_TEXT: Option<&str> = None;

    fn plan(&self, step: &mut Planning<'_, '_>) -> Result<(), InputError> {
        plan_node(&self.start_node, &self.selector, step, "starts a node")
    }
}
