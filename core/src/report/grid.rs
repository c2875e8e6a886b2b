//! The cells of a run, laid out by scenario and version.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};

use crate::results::{CellResult, NodeKind, Results};
use crate::version::Wanted;

pub struct Grid<'a> {
    pub columns: Vec<Column<'a>>,
    pub rows: Vec<Row<'a>>,
}

pub struct Column<'a> {
    pub kubernetes: Wanted,
    pub cells: Vec<&'a CellResult>,
}

pub struct Row<'a> {
    pub title: String,
    /// One entry per column; none where the cell belongs to another shard.
    pub cells: Vec<Option<&'a CellResult>>,
}

impl<'a> Grid<'a> {
    pub fn new(results: &'a Results) -> Self {
        let mut columns: BTreeMap<Wanted, Vec<&CellResult>> = BTreeMap::new();
        results.cells.iter().for_each(|cell| columns.entry(cell.kubernetes).or_default().push(cell));
        let columns: Vec<Column> =
            columns.into_iter().map(|(kubernetes, cells)| Column { kubernetes, cells }).collect();

        let mut rows: IndexMap<String, Vec<Option<&CellResult>>> = IndexMap::new();
        for cell in &results.cells {
            let at = columns.partition_point(|column| column.kubernetes < cell.kubernetes);
            rows.entry(cell.title()).or_insert_with(|| vec![None; columns.len()])[at] = Some(cell);
        }
        Self { columns, rows: rows.into_iter().map(|(title, cells)| Row { title, cells }).collect() }
    }

    /// The versions on which some cell had such a node.
    pub fn versions_with(&self, kind: NodeKind) -> Vec<Wanted> {
        self.columns.iter().filter(|column| column.has_node(kind)).map(|column| column.kubernetes).collect()
    }

    /// Every cell with its row's title, row by row.
    pub fn cells(&self) -> impl Iterator<Item = (&str, &'a CellResult)> {
        self.rows.iter().flat_map(|row| row.cells.iter().flatten().map(|cell| (row.title.as_str(), *cell)))
    }
}

impl Column<'_> {
    /// What the servers reported; empty if there was none.
    pub fn exact(&self) -> String {
        let versions: BTreeSet<_> = self.cells.iter().filter_map(|cell| cell.version).collect();
        versions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    pub fn backends(&self) -> String {
        Vec::from_iter(self.served().filter_map(|cell| cell.backend.as_deref()).collect::<BTreeSet<_>>()).join(", ")
    }

    pub fn nodes(&self) -> String {
        let nodes: IndexSet<_> = self.served().filter_map(|cell| cell.node).map(node_name).collect();
        Vec::from_iter(nodes).join(", ")
    }

    /// Such as `kubelet 1.20.3`; none if every cell had the version's own.
    fn kubelets(&self) -> Option<String> {
        let kubelets: BTreeSet<_> = self.served().filter_map(|cell| cell.kubelet).collect();
        if kubelets.is_empty() {
            return None;
        }
        let versions: Vec<String> = kubelets.iter().map(ToString::to_string).collect();
        let extent = if self.served().all(|cell| cell.kubelet.is_some()) { "" } else { " in some cells" };
        Some(format!("kubelet {}{extent}", versions.join(", ")))
    }

    /// A description of the nodes, followed by their kubelets if any was not the version's own.
    pub fn with_kubelets(&self, nodes: String) -> String {
        match self.kubelets() {
            Some(kubelets) => format!("{nodes}, {kubelets}"),
            None => nodes,
        }
    }

    fn has_node(&self, kind: NodeKind) -> bool {
        self.served().any(|cell| cell.node == Some(kind))
    }

    /// Such as `1.21.2 on process, simulated node`; none if no cell had a server.
    pub fn cluster(&self) -> Option<String> {
        self.served().next()?;
        Some(self.with_kubelets(format!("{} on {}, {} node", self.exact(), self.backends(), self.nodes())))
    }

    fn served(&self) -> impl Iterator<Item = &CellResult> {
        self.cells.iter().copied().filter(|cell| cell.version.is_some() || cell.status.ran())
    }
}

pub(crate) fn node_name(node: NodeKind) -> &'static str {
    match node {
        NodeKind::Real => "real",
        NodeKind::Simulated => "simulated",
        NodeKind::Absent => "no",
    }
}
