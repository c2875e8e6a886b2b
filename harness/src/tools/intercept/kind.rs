//! Stands in for `kind`: whatever cluster a suite asks for is the cell's.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use kubematrix_core::object::{list, text};
use kubematrix_core::suite::Flags;
use kubematrix_core::text::file_name;
use serde_json::{Value, json};

use super::{Answer, Ask, Exchange, Note, kubeconfig};

const DEFAULT_NAME: &str = "kind";
const FLAGS_WITH_VALUE: [&str; 9] = ["name", "n", "config", "image", "kubeconfig", "wait", "nodes", "verbosity", "v"];

pub(super) fn run(exchange: &Exchange, args: &Flags) -> Result<()> {
    let from_variable = std::env::var("KIND_CLUSTER_NAME").ok();
    let name = args.value("name").or(args.value("n")).or(from_variable.as_deref()).unwrap_or(DEFAULT_NAME);
    let mark = exchange.dir().join("kind").join(file_name(name));
    match args.positional(&FLAGS_WITH_VALUE)[..] {
        ["create", "cluster"] => create(exchange, args, name, &mark)?,
        ["delete", "cluster"] => _ = fs::remove_file(mark),
        ["delete", "clusters", ..] => exchange.entries("kind").iter().try_for_each(fs::remove_file)?,
        ["get", "clusters"] => list_clusters(exchange)?,
        ["get", "nodes"] => println!("{}", exchange.settings.nodes.join("\n")),
        ["get", "kubeconfig"] => print!("{}", serde_yaml::to_string(&named_config(exchange, name))?),
        ["get", "kubeconfig-path"] => println!("{}", exchange.kubeconfig().display()),
        ["export", "kubeconfig"] => export(exchange, args, name)?,
        ["export", "logs", ref folder @ ..] => {
            folder.iter().try_for_each(fs::create_dir_all)?;
            eprintln!("kubematrix keeps the cluster's logs among the artifacts of a cell that fails.");
        }
        ["load", "docker-image", ref images @ ..] => {
            for image in images {
                load(exchange, &Ask::LoadImage((*image).into()))?;
            }
        }
        ["load", "image-archive", ref archives @ ..] => {
            for archive in archives {
                load(exchange, &Ask::LoadArchive(std::path::absolute(archive)?))?;
            }
        }
        [] | ["version"] | ["help", ..] => println!("kind v0.30.0 (kubematrix stands in for it)"),
        _ => bail!("it stands in for kind here, and cannot do `kind {}`", args.0.join(" ")),
    }
    Ok(())
}

/// The names of the clusters that the suite has created and not deleted.
fn created(exchange: &Exchange) -> Vec<String> {
    exchange.entries("kind").iter().filter_map(|mark| fs::read_to_string(mark).ok()).collect()
}

fn create(exchange: &Exchange, args: &Flags, name: &str, mark: &Path) -> Result<()> {
    if let Some(first) = created(exchange).into_iter().find(|first| first != name) {
        let why = format!("the suite asked kind for two clusters at once, `{first}` and `{name}`, and a cell has one");
        exchange.note(&Note::Fault(why.clone()))?;
        bail!(why);
    }
    if let Some(config) = args.value("config") {
        exchange.note(&Note::Caveat(format!("the suite's configuration for kind, {config}, was not applied")))?;
    }
    fs::write(mark, name)?;
    export(exchange, args, name)?;
    eprintln!("kubematrix: `{name}` is the cluster under test, which is up already.");
    Ok(())
}

/// Some Makefiles only make sure that the default cluster is there, so it is until they create their own.
fn list_clusters(exchange: &Exchange) -> Result<()> {
    let mut names = created(exchange);
    if names.is_empty() {
        merge_into(&exchange.kubeconfig(), named_config(exchange, DEFAULT_NAME), false)?;
        names.push(DEFAULT_NAME.into());
    }
    println!("{}", names.join("\n"));
    Ok(())
}

/// The cell's kubeconfig, under the names that kind would give.
fn named_config(exchange: &Exchange, name: &str) -> Value {
    let name = format!("kind-{name}");
    let mut config = exchange.settings.kubeconfig.clone();
    for section in ["clusters", "users", "contexts"] {
        config[section][0]["name"] = name.as_str().into();
    }
    for part in ["cluster", "user"] {
        config["contexts"][0]["context"][part] = name.as_str().into();
    }
    config["current-context"] = name.into();
    config
}

fn export(exchange: &Exchange, args: &Flags, name: &str) -> Result<()> {
    let file: PathBuf = kubeconfig::files(exchange, args.value("kubeconfig")).swap_remove(0);
    if dirs::home_dir().is_some_and(|home| file == home.join(".kube/config")) {
        let why = format!("the suite has kind write to your own {}; let it use $KUBECONFIG", file.display());
        exchange.note(&Note::Fault(why.clone()))?;
        bail!(why);
    }
    if file != exchange.kubeconfig() {
        exchange.set_aside(&file)?;
    }
    merge_into(&file, named_config(exchange, name), true)
}

fn merge_into(file: &Path, ours: Value, becomes_current: bool) -> Result<()> {
    let mut config = kubeconfig::read(file).unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "Config"}));
    let name = text(&ours["current-context"]);
    for section in ["clusters", "users", "contexts"] {
        let mut entries = list(&config[section]).to_vec();
        entries.retain(|entry| entry["name"] != name);
        entries.push(ours[section][0].clone());
        config[section] = entries.into();
    }
    if becomes_current {
        config["current-context"] = name.into();
    }
    file.parent().into_iter().try_for_each(fs::create_dir_all)?;
    let mut written = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(file)?;
    Ok(written.write_all(serde_yaml::to_string(&config)?.as_bytes())?)
}

fn load(exchange: &Exchange, ask: &Ask) -> Result<()> {
    match exchange.ask(ask)? {
        Answer::Refused(why) => bail!(why),
        Answer::Done(what) => eprintln!("kubematrix: {what}"),
        Answer::Programs { .. } => {}
    }
    Ok(())
}
