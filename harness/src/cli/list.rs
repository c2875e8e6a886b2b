//! `list`.

use indexmap::{IndexMap, IndexSet};
use kubematrix_core::plan::{Cell, Plan};
use kubematrix_core::results::{Exit, FORMAT_VERSION, Shard};
use serde_json::json;

use super::select::Cells;
use super::{ConfigFlag, Ending, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: Cells,
    /// Show only part I of N, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args, config: &ConfigFlag) -> Ending {
    let mut plan = args.cells.plan(&config.load()?)?;
    if let Some(shard) = args.shard {
        plan.keep_shard(shard);
    }
    say(&match args.format {
        Format::Text => as_text(&plan),
        Format::Json => as_json(&plan),
    });
    Ok(Exit::Fine)
}

fn as_text(plan: &Plan) -> String {
    let mut rows: IndexMap<String, Vec<String>> = IndexMap::new();
    for cell in &plan.cells {
        rows.entry(cell.unrun().title()).or_default().extend(cell.may_apply().then(|| cell.kubernetes.to_string()));
    }
    let width = rows.keys().map(|title| title.chars().count()).max().unwrap_or_default();
    let lines: String =
        rows.iter().map(|(title, versions)| format!("{title:width$}  {}\n", versions.join(" "))).collect();
    let elsewhere = plan.cells.iter().filter(|cell| !cell.may_apply()).count();
    format!("{lines}{} cells, of which {elsewhere} are outside their scenario's range", plan.cells.len())
}

fn as_json(plan: &Plan) -> String {
    let describe = |cell: &Cell| {
        let scenario = &cell.variant.scenario;
        json!({
            "scenario": scenario.name, "kubernetes": cell.kubernetes, "axes": cell.variant.shown_axes(),
            "optional": cell.optional, "applies": cell.may_apply(), "tags": scenario.tags(),
        })
    };
    let versions: IndexSet<_> = plan.cells.iter().map(|cell| cell.kubernetes).collect();
    let scenarios: IndexSet<_> = plan.cells.iter().map(|cell| &cell.variant.scenario.name).collect();
    let cells: Vec<_> = plan.cells.iter().map(describe).collect();
    json!({"formatVersion": FORMAT_VERSION, "planId": plan.id, "kubernetes": versions, "scenarios": scenarios, "cells": cells}).to_string()
}
