//! `anabranch model list`.

use std::collections::BTreeSet;

use anabranch_model::{Folder, StoredLink, StoredModel};
use serde_json::{Value, json};

use super::{duration, networks, runs, table};
use crate::{Result, console};

pub(super) fn run(folder: &Folder, as_json: bool) -> Result {
    let (mut codelets, mut links) = (Vec::new(), Vec::new());
    for document in folder.read_all()? {
        match document {
            Ok(document) => match document.name {
                Some(name) => codelets.push((name, document.models)),
                None => links = document.links,
            },
            Err(error) => console::complain("warning", console::text(&error.to_string())),
        }
    }
    let warn = |error| console::complain("warning", error);
    let tuned = folder.networks()?.into_iter();
    let tuned: Vec<_> = tuned.filter_map(|read| read.map_err(warn).ok()).collect();
    codelets.sort_by(|a, b| a.0.cmp(&b.0));
    links.sort_by(|a, b| (&a.from, &a.to).cmp(&(&b.from, &b.to)));
    let (models, codelet_rows): (Vec<_>, _) = codelets.iter().map(codelet).unzip();
    let (transfers, link_rows): (Vec<_>, _) = links.iter().map(link).unzip();
    let (networks, network_table) = networks::describe(&tuned);
    let json = json!({
        "folder": folder.path().to_string_lossy(),
        "models": models,
        "networks": networks,
        "transfers": transfers,
    });
    let mut tables = Vec::new();
    if !codelets.is_empty() {
        let header = ["name", "variants", "devices", "footprints", "runs"];
        tables.push(table(header, 1, codelet_rows));
    }
    if !tuned.is_empty() {
        tables.push(network_table);
    }
    if !links.is_empty() {
        let header = ["from", "to", "latency", "bandwidth", "transfers"];
        tables.push(table(header, 2, link_rows));
    }
    if tables.is_empty() {
        let path = console::path(folder.path());
        tables.push(format!("no cost models in {path}"));
    }
    console::print(as_json, json, tables.join("\n\n"))
}

/// Its JSON, and its row of the table.
fn codelet((name, models): &(String, Vec<StoredModel>)) -> (Value, [String; 5]) {
    let entries = || models.iter().flat_map(|model| &model.entries);
    let variants = BTreeSet::from_iter(models.iter().map(|model| &model.variant));
    let devices = BTreeSet::from_iter(models.iter().map(|model| &model.device));
    let footprints = BTreeSet::from_iter(entries().map(|entry| &entry.footprint)).len();
    let runs = runs(entries());
    let json = json!({
        "name": name,
        "variants": variants,
        "devices": devices,
        "footprints": footprints,
        "runs": runs,
    });
    let counts = [variants.len(), devices.len(), footprints];
    let [variants, devices, footprints] = counts.map(|count| count.to_string());
    let row = [
        name.clone(),
        variants,
        devices,
        footprints,
        runs.to_string(),
    ];
    (json, row)
}

/// Its JSON, and its row. Transfers of one size show only one of the latency and the bandwidth.
fn link(link: &StoredLink) -> (Value, [String; 5]) {
    let (line, runs) = (link.line(), runs(&link.entries));
    let latency = line.map(|line| line.constant).filter(|&time| time > 0.0);
    let bandwidth = (line.filter(|line| line.factor > 0.0)).map(|line| 1.0 / line.factor);
    let json = json!({
        "from": link.from,
        "to": link.to,
        "latency_seconds": latency,
        "bytes_per_second": bandwidth,
        "runs": runs,
    });
    let row = [
        link.from.clone(),
        link.to.clone(),
        latency.map_or("-".into(), duration),
        bandwidth.map_or("-".into(), |bytes| format!("{:.2} GB/s", bytes / 1e9)),
        runs.to_string(),
    ];
    (json, row)
}
