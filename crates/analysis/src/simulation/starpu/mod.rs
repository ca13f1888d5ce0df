//! Reads a machine, and what Cholesky's kernels take on it, from StarPU's sampling folder.

mod bus;
mod model;
#[cfg(test)]
mod tests;
mod words;

use std::path::{Path, PathBuf};

use anabranch_engine::policy::HOST;

use self::bus::{BANDWIDTH, CPU, Config, LATENCY};
use self::model::Entry;
use super::machine::{Link, Machine, Memory};
use super::program::Kind;
use crate::Error;
use crate::text::quoted;

const TILE_SIDE: u32 = 960;
pub(super) const TILE_BYTES: u64 = 4 * TILE_SIDE as u64 * TILE_SIDE as u64;

/// A model's name after `chol_model_`, and the number of tiles that its tasks take.
type Symbol = (&'static str, u32);

/// Each kernel's model in StarPU 1.4, and in earlier versions, where syrk is a gemm.
const KERNELS: [[Symbol; 2]; 4] = [
    [("potrf", 1), ("11", 1)],
    [("trsm", 2), ("21", 2)],
    [("syrk", 2), ("22", 3)],
    [("gemm", 3), ("22", 3)],
];

/// The machine, and potrf, trsm, syrk and gemm on it.
pub(super) fn read(folder: &Path, host: &str) -> Result<(Machine, [Kind; 4]), Error> {
    let bus = |extension: &str| bus_file(folder, host, extension);
    if !bus("config").exists() {
        return Err(Error::new(folder, no_such_host(folder, host)));
    }
    let config = words::read(&bus("config"), Config::parse)?;
    let bandwidths = words::read(&bus("bandwidth"), |text| config.table(text, &BANDWIDTH))?;
    let latencies = words::read(&bus("latency"), |text| config.table(text, &LATENCY))?;
    let memories = 0..=config.gpus;
    let link = |from: usize, to: usize| {
        Some(Link {
            latency: latencies[from][to]? / 1e6,
            bandwidth: bandwidths[from][to]? * 1e6,
            shares: None,
        })
    };
    let memory = |memory| Memory {
        name: config.name(memory),
        workers: match memory {
            HOST => config.cores.saturating_sub(config.gpus),
            _ => 1,
        },
    };
    let links_from = |from| memories.clone().map(|to| link(from, to)).collect();
    let machine = Machine {
        memories: memories.clone().map(memory).collect(),
        links: memories.clone().map(links_from).collect(),
    };
    let [potrf, trsm, syrk, gemm] = KERNELS.map(|symbols| {
        let (path, tiles) = find_model(folder, host, symbols);
        words::read(&path, |text| {
            kind(symbols[0].0, &model::parse(text)?, tiles, &config)
        })
    });
    Ok((machine, [potrf?, trsm?, syrk?, gemm?]))
}

/// Those that [`read`] opens.
pub(super) fn files(folder: &Path, host: &str) -> Vec<PathBuf> {
    let bus = ["config", "bandwidth", "latency"].map(|extension| bus_file(folder, host, extension));
    let models = KERNELS.map(|symbols| find_model(folder, host, symbols).0);
    bus.into_iter().chain(models).collect()
}

fn bus_file(folder: &Path, host: &str, extension: &str) -> PathBuf {
    folder.join("bus").join(format!("{host}.{extension}"))
}

fn no_such_host(folder: &Path, host: &str) -> String {
    let files = match folder.join("bus").read_dir() {
        Ok(files) => files.flatten().map(|file| file.file_name()),
        Err(error) => return format!("expected the folders bus and codelets in it: {error}"),
    };
    let hosts = files.filter_map(|name| Some(name.to_str()?.strip_suffix(".config")?.to_owned()));
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_unstable();
    match hosts.is_empty() {
        true => "its folder bus has no HOST.config".into(),
        false => format!("it has no host {}, only {}", quoted(host), hosts.join(", ")),
    }
}

/// The first file that exists, or else the first that might have.
fn find_model(folder: &Path, host: &str, symbols: [Symbol; 2]) -> (PathBuf, u32) {
    let candidate = |version: &str, (name, tiles): Symbol| {
        let folder = folder.join("codelets").join(version);
        (folder.join(format!("chol_model_{name}.{host}")), tiles)
    };
    let versions = ["", "45", "44"].into_iter();
    let mut candidates = versions.flat_map(|v| symbols.map(|symbol| candidate(v, symbol)));
    (candidates.find(|(path, _)| path.exists())).unwrap_or_else(|| candidate("", symbols[0]))
}

/// Takes each processor's fastest implementation. One without a time cannot run the kernel.
fn kind(
    name: &'static str,
    entries: &[Entry],
    tiles: u32,
    config: &Config,
) -> Result<Kind, String> {
    let bytes = u64::from(tiles) * TILE_BYTES;
    let mut fitting = Vec::from_iter(entries.iter().filter(|entry| entry.bytes == bytes));
    // Other shapes can have the same size. But the footprint depends on how data was registered.
    let square = footprint(tiles);
    if fitting.iter().any(|entry| entry.footprint == square) {
        fitting.retain(|entry| entry.footprint == square);
    }
    let seconds = Vec::from_iter((0..=config.gpus).map(|memory| {
        let is_here = |entry: &Entry| match memory {
            HOST => entry.architecture == CPU && config.cores > config.gpus,
            _ => entry.architecture == config.architecture && entry.device as usize == memory - 1,
        };
        let here = fitting.iter().filter(|entry| is_here(entry));
        here.map(|entry| entry.seconds).reduce(f64::min)
    }));
    match seconds.iter().any(Option::is_some) {
        true => Ok(Kind { name, seconds }),
        false => Err(format!(
            "no worker has a time for {name} on tiles of {TILE_SIDE} × {TILE_SIDE} floats \
             ({bytes} bytes in all)"
        )),
    }
}

/// StarPU's hash of the shapes of a task's tiles.
fn footprint(tiles: u32) -> u32 {
    let shift = |crc: u32, _| (crc << 1) ^ ((crc >> 31) * 0x1edc_6f41);
    let add = |crc: u32, byte: u8| (0..8).fold(crc ^ u32::from(byte) << 24, shift);
    let crc = |value: u32, start: u32| value.to_le_bytes().into_iter().fold(start, add);
    let tile = crc(crc(TILE_SIDE, TILE_SIDE), 0);
    (0..tiles).fold(0, |task, _| crc(tile, task))
}
