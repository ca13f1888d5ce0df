//! `anabranch model train`, `eval`, `import`, `export` and `install`.

use std::path::{Path, PathBuf};
use std::slice::from_ref;
use std::time::Instant;

use anabranch_formats::{check_writable, write_atomically};
use anabranch_model::{Language, Network, NetworkKey, Store};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::table;
use super::timings::Timings;
use crate::files::Files;
use crate::{Result, console};

#[derive(Args)]
pub(crate) struct Train {
    #[command(flatten)]
    timings: Timings,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// The same table and seed give the same model
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// For its key: the library that has the variants, with its version [default: none]
    #[arg(long, value_name = "TEXT")]
    library: Option<String>,
    /// For its key: what they ran on [default: none]
    #[arg(long, value_name = "TEXT")]
    device: Option<String>,
    /// For its key: what they compute [default: the table's name]
    #[arg(long, value_name = "TEXT")]
    operation: Option<String>,
}

/// One model of a file.
#[derive(Args)]
pub(crate) struct Chosen {
    /// A file from `model train` or `model import`
    model: PathBuf,
    /// If the file has several models: the one for this library
    #[arg(long, value_name = "TEXT")]
    library: Option<String>,
    /// The one for this device
    #[arg(long, value_name = "TEXT")]
    device: Option<String>,
    /// The one for this operation
    #[arg(long, value_name = "TEXT")]
    operation: Option<String>,
}

#[derive(Args)]
pub(crate) struct Eval {
    #[command(flatten)]
    model: Chosen,
    #[command(flatten)]
    timings: Timings,
}

#[derive(Args)]
pub(crate) struct Import {
    /// A file named like cudnn6.0-5_2-forward.pickle, or a folder of them
    #[arg(value_name = "PICKLE|DIR")]
    source: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
}

#[derive(Args)]
pub(crate) struct Export {
    /// Files from `model train` or `model import`
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The language of the source
    #[arg(long)]
    lang: Lang,
    /// The source file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Lang {
    Rust,
    C,
    #[value(name = "c++", aliases = ["cpp", "cxx"])]
    Cpp,
}

impl Train {
    pub(super) fn run(self, as_json: bool) -> Result {
        check_output(&self.output, "the table", from_ref(&self.timings.table))?;
        let table = self.timings.read("train")?;
        let name = self.timings.table.file_stem().unwrap_or_default();
        let samples = table.samples(NetworkKey {
            library: self.library.unwrap_or_default(),
            device: self.device.unwrap_or_default(),
            operation: (self.operation).unwrap_or_else(|| console::path(name.as_ref())),
        })?;
        let start = Instant::now();
        let network = samples.train(self.seed).map_err(|e| table.error(e))?;
        let (seconds, rows, cases) = (start.elapsed().as_secs_f64(), table.rows(), samples.cases());
        write(&self.output, &Network::file_text(from_ref(&network))?)?;
        let features: Vec<_> = network.features().collect();
        let variants: Vec<_> = network.variants().collect();
        let json = json!({
            "rows": rows, "seconds": seconds, "cases": cases,
            "features": features, "variants": variants,
        });
        let text = format!(
            "trained on {rows} rows of {cases} cases in {seconds:.1} s\nfeatures: {}\nvariants: {}",
            features.join(" "),
            variants.join(" ")
        );
        console::print(as_json, json, text)
    }
}

impl Chosen {
    pub(super) fn read(&self) -> Result<Network> {
        let all = Network::read_all(&self.model)?;
        let fits = |wanted: &Option<String>, own: &String| wanted.as_ref().is_none_or(|w| w == own);
        let matches = |network: &&Network| {
            let key = network.key();
            fits(&self.library, &key.library)
                && fits(&self.device, &key.device)
                && fits(&self.operation, &key.operation)
        };
        let (problem, offered) = match all.iter().filter(matches).collect::<Vec<_>>() {
            found if found.len() == 1 => return Ok(found[0].clone()),
            found if found.is_empty() => ("no model has that key", all.iter().collect()),
            found => (
                "choose a model with --operation, --library or --device",
                found,
            ),
        };
        let keys: Vec<_> = offered.iter().map(|n| n.key().to_string()).collect();
        let path = console::path(&self.model);
        Err(format!("{path}: {problem}; it has {}", keys.join(", ")).into())
    }
}

impl Eval {
    pub(super) fn run(self, as_json: bool) -> Result {
        let network = self.model.read()?;
        let table = self.timings.read("test")?;
        let samples = table.samples_for(&network)?;
        let regret = network.regret(&samples).map_err(|e| table.error(e))?;
        let is_unknown = |name: &&String| network.variants().all(|own| own != *name);
        for name in samples.variants().iter().filter(is_unknown) {
            let warning = format!("the model has no variant {name:?}, so it never chooses that");
            console::complain("warning", warning);
        }
        let json = json!({
            "cases": regret.cases,
            "regret_mean": regret.mean,
            "regret_p95": regret.p95,
            "regret_max": regret.max,
            "share_best": regret.share_best,
            "total_time_regret": regret.total,
            "median_time_error": regret.time_error,
        });
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let [mean, p95, max] = [regret.mean, regret.p95, regret.max].map(percent);
        let [best, total, error] =
            [regret.share_best, regret.total, regret.time_error].map(percent);
        let text = format!(
            "{} cases, of which {best} get the best variant\n\
             regret: mean {mean}, 95th percentile {p95}, worst {max}, of the total time {total}\n\
             median error of the predicted times: {error}",
            regret.cases
        );
        console::print(as_json, json, text)
    }
}

impl Import {
    pub(super) fn run(self, as_json: bool) -> Result {
        let pickles = Network::megdnn_files(&self.source)?;
        check_output(&self.output, "the pickle", &pickles)?;
        let networks = Network::import_megdnn(&self.source)?;
        write(&self.output, &Network::file_text(&networks)?)?;
        for network in networks.iter().filter(|one| !one.has_megdnn_features()) {
            let warning = format!(
                "{} does not have MegDNN's nine inputs, so its features are input_0 and so on, \
                 and work, which counts the convolution's multiplications",
                network.key()
            );
            console::complain("warning", warning);
        }
        report(&networks, as_json)
    }
}

impl Export {
    pub(super) fn run(self, as_json: bool) -> Result {
        check_output(&self.output, "the model", &self.models)?;
        let networks = read_all(&self.models)?;
        let language = match self.lang {
            Lang::Rust => Language::Rust,
            Lang::C | Lang::Cpp => Language::C,
        };
        write(&self.output, &Network::export(&networks, language)?)?;
        report(&networks, as_json)
    }
}

pub(super) fn install(models: &[PathBuf], as_json: bool) -> Result {
    let (networks, store) = (read_all(models)?, Store::open(None));
    (networks.iter()).try_for_each(|network| store.save_network(network))?;
    for key in (networks.iter().map(Network::key)).filter(|key| key.device.is_empty()) {
        let warning = format!("no codelet will use {key}; train it with --device");
        console::complain("warning", warning);
    }
    report(&networks, as_json)
}

fn read_all(models: &[PathBuf]) -> Result<Vec<Network>> {
    let files: Result<Vec<_>, _> = models.iter().map(Network::read_all).collect();
    Ok(files?.concat())
}

/// Before any work is done.
fn check_output(output: &Path, role: &'static str, inputs: &[PathBuf]) -> Result {
    let files = Files::default().reads(role, inputs);
    files.writes("-o", [output]).require_apart()?;
    Ok(check_writable(output)?)
}

fn write(path: &Path, text: &str) -> Result {
    write_atomically(path, |out| out.write_all(text.as_bytes()))?;
    Ok(())
}

fn report(networks: &[Network], as_json: bool) -> Result {
    let (models, table) = describe(networks);
    console::print(as_json, json!({ "models": models }), table)
}

/// As JSON and as a table, in the order of their keys.
pub(super) fn describe(networks: &[Network]) -> (Vec<Value>, String) {
    let mut sorted = Vec::from_iter(networks);
    sorted.sort_by_key(|network| network.key());
    let describe = |network: &Network| {
        let key = network.key().clone();
        let features = Vec::from_iter(network.features());
        let variants = Vec::from_iter(network.variants());
        let json = json!({
            "library": key.library,
            "device": key.device,
            "operation": key.operation,
            "features": features,
            "variants": variants,
        });
        let [features, variants] = [features, variants].map(|names| names.len().to_string());
        let row = [key.operation, key.library, key.device, features, variants];
        (json, row)
    };
    let (models, rows) = sorted.into_iter().map(describe).unzip();
    let header = ["operation", "library", "device", "features", "variants"];
    (models, table(header, 3, rows))
}
