//! What steps do to real nodes, and what a cell is told of them.

use std::fs;
use std::sync::LazyLock;

use super::{docker, matrix};
use crate::support::{Project, Ran, repository};

const NODES: &str = "harness/tests/data/containers/nodes.toml";

/// The cells mostly wait, so one run has them side by side.
static ON_HYBRID: LazyLock<Ran> = LazyLock::new(|| matrix(NODES, &["--jobs", "4"]));

#[track_caller]
fn assert_notes(ran: &Ran, scenario: &str, key: &str, part: &str) {
    let cell = ran.cell(scenario);
    assert!(cell[key].to_string().contains(part), "{cell:#}");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn a_claim_follows_its_pod_through_a_drain_a_lost_node_and_a_hop() {
    assert_notes(ON_HYBRID.has("store", "passed", ""), "store", "caveats", "ignore a claim's size");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn a_frozen_node_takes_its_application_down() {
    ON_HYBRID.has("frozen", "failed", "the application is up");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn dns_and_the_proxy_stay_up_through_a_hop() {
    ON_HYBRID.has("hop-on-one-node", "passed", "");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn with_no_node_to_drain_to_a_strict_budget_is_a_warning() {
    assert_notes(
        &ON_HYBRID,
        "hop-on-one-node",
        "warnings",
        "PodDisruptionBudget/strict allows no eviction of Pod/app-",
    );
    assert_notes(&ON_HYBRID, "hop-on-one-node", "caveats", "were not drained");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn a_policy_and_an_autoscaler_that_do_nothing_are_caveats_of_their_own_cell() {
    assert_notes(ON_HYBRID.has("inert", "passed", ""), "inert", "caveats", "NetworkPolicy/deny-all was not enforced");
    assert_notes(&ON_HYBRID, "inert", "caveats", "HorizontalPodAutoscaler/app could not scale");
    assert!(!ON_HYBRID.cell("leaves-a-file")["caveats"].to_string().contains("NetworkPolicy"));
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn what_a_cell_leaves_on_a_node_does_not_reach_the_next() {
    let next = ON_HYBRID.has("leaves-a-file", "passed", "").cell("no-way-to-the-host");
    assert!(next["steps"][1]["name"] == "the node is clean" && next["steps"][1]["status"] == "passed", "{next:#}");
}

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn a_node_that_cannot_reach_this_host_is_an_error_and_not_a_failure() {
    ON_HYBRID.has("no-way-to-the-host", "error", "cannot connect to this host");
}

#[test]
#[ignore = "needs an engine and node images: ci/test-containers slow"]
fn the_nodes_of_kind_are_real_to_a_drain_a_loss_and_a_hop() {
    matrix(NODES, &["--backend", "kind", "store"]).exits(0).has("store", "passed", "");
}

/// What the entrypoint of kind v0.17's images leaves where the host's iptables is newer than theirs: the gateway stands
/// for the engine's resolver, and the rules for that have lost their port.
const BREAK_DNS_RULES: &str = r#"
    gateway=$(ip route | awk '/^default/ { print $3 }')
    iptables -t nat -S DOCKER_OUTPUT &>/dev/null || iptables -t nat -N DOCKER_OUTPUT
    iptables -t nat -A OUTPUT -d "$gateway" -j DOCKER_OUTPUT
    for protocol in tcp udp; do
        resolver=$(ss -Hln "--$protocol" src 127.0.0.11 | awk '{ print $4 }')
        iptables -t nat -A DOCKER_OUTPUT -d "$gateway" -p "$protocol" -j DNAT --to "$resolver"
    done
    exec /usr/local/bin/entrypoint /sbin/init
"#;

#[test]
#[ignore = "needs an engine and a node image: ci/test-containers"]
fn serve_works_on_a_kind_node_whose_dns_rules_have_lost_their_port() {
    let image = "localhost/kubematrix/node-with-broken-dns-rules:v1.21.2";
    let container = docker(&["create", "localhost/kubematrix/node:v1.21.2", "true"]);
    let entrypoint = format!("ENTRYPOINT {}", serde_json::json!(["bash", "-ec", BREAK_DNS_RULES]));
    docker(&["commit", "--change", &entrypoint, "--change", "CMD []", container.trim(), image]);
    docker(&["rm", container.trim()]);

    let project = Project::new("1.21", &format!("[versions.'1.21']\nkind_image = '{image}'"));
    for file in fs::read_dir(repository().join("harness/tests/data/containers/scenarios/webhooks")).unwrap().flatten() {
        project.file(&format!("scenarios/webhooks/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    let ran = project.run(&["matrix", "--backend", "kind"]);
    docker(&["image", "rm", image]);
    ran.exits(0).has("webhooks", "passed", "");
}
