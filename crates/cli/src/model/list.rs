//! `anabranch model list`.

use std::collections::BTreeSet;

use anabranch_model::{Folder, StoredLink, StoredModel};
use serde::Serialize;
use serde_json::{Value, json};

use super::{duration, networks, runs, table};
use crate::{Result, console};

#[derive(Serialize)]
struct Codelet {
    name: String,
    variants: BTreeSet<String>,
    devices: BTreeSet<String>,
    footprints: usize,
    runs: u64,
}

impl Codelet {
    fn new(name: String, models: &[StoredModel]) -> Self {
        let entries = || models.iter().flat_map(|model| &model.entries);
        let footprints: BTreeSet<_> = entries().map(|entry| &entry.footprint).collect();
        Self {
            name,
            variants: models.iter().map(|model| model.variant.clone()).collect(),
            devices: models.iter().map(|model| model.device.clone()).collect(),
            footprints: footprints.len(),
            runs: runs(entries()),
        }
    }

    fn row(&self) -> [String; 5] {
        [
            self.name.clone(),
            self.variants.len().to_string(),
            self.devices.len().to_string(),
            self.footprints.to_string(),
            self.runs.to_string(),
        ]
    }
}

pub(super) fn run(folder: &Folder, as_json: bool) -> Result {
    let (mut codelets, mut links) = (Vec::new(), Vec::new());
    for document in folder.read_all()? {
        match document {
            Ok(document) => match document.name {
                Some(name) => codelets.push(Codelet::new(name, &document.models)),
                None => links = document.links,
            },
            Err(error) => console::complain("warning", console::text(&error.to_string())),
        }
    }
    let warn = |error| console::complain("warning", error);
    let tuned = folder.networks()?.into_iter();
    let tuned: Vec<_> = tuned.filter_map(|read| read.map_err(warn).ok()).collect();
    codelets.sort_by(|a, b| a.name.cmp(&b.name));
    links.sort_by(|a, b| (&a.from, &a.to).cmp(&(&b.from, &b.to)));
    let json = json!({
        "folder": folder.path().to_string_lossy(),
        "models": codelets,
        "networks": networks::list_json(&tuned),
        "transfers": links.iter().map(link_json).collect::<Value>(),
    });
    let mut tables = Vec::new();
    if !codelets.is_empty() {
        let header = ["name", "variants", "devices", "footprints", "runs"];
        let rows = codelets.iter().map(Codelet::row).collect();
        tables.push(table(header, 1, rows));
    }
    if !tuned.is_empty() {
        tables.push(networks::list_table(&tuned));
    }
    if !links.is_empty() {
        let header = ["from", "to", "latency", "bandwidth", "transfers"];
        tables.push(table(header, 2, links.iter().map(link_row).collect()));
    }
    if tables.is_empty() {
        let path = console::path(folder.path());
        tables.push(format!("no cost models in {path}"));
    }
    console::print(as_json, json, tables.join("\n\n"))
}

/// In seconds and bytes a second. Transfers of one size show only one of the two.
fn latency_and_bandwidth(link: &StoredLink) -> [Option<f64>; 2] {
    let line = link.line();
    [
        line.map(|line| line.constant).filter(|&time| time > 0.0),
        (line.filter(|line| line.factor > 0.0)).map(|line| 1.0 / line.factor),
    ]
}

fn link_json(link: &StoredLink) -> Value {
    let [latency, bandwidth] = latency_and_bandwidth(link);
    json!({
        "from": link.from,
        "to": link.to,
        "latency_seconds": latency,
        "bytes_per_second": bandwidth,
        "runs": runs(&link.entries),
    })
}

fn link_row(link: &StoredLink) -> [String; 5] {
    let [latency, bandwidth] = latency_and_bandwidth(link);
    [
        link.from.clone(),
        link.to.clone(),
        latency.map_or("-".into(), duration),
        bandwidth.map_or("-".into(), |bytes| format!("{:.2} GB/s", bytes / 1e9)),
        runs(&link.entries).to_string(),
    ]
}
