//! Each function gives one input to a reader, and uses what that accepts.

use std::fmt::Display;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use anabranch::Runtime;
use anabranch_analysis::{Report, Scheduler, Simulation};
use anabranch_formats::netcdf::{Attributes, Dataset, Kind};
use anabranch_formats::{Input, Records, Stripes, read_matrix, write_matrix};
use anabranch_model::{Language, Network};
use anabranch_regrid::{Job, Method};
use ndarray::s;

use crate::time::Clock;
use crate::units;

/// A small file can rightly declare more values, and using them all would look like a hang.
const MOST_VALUES: usize = 1 << 14;

fn file<'p>(name: &'p str, bytes: &[u8]) -> &'p Path {
    let path = Path::new(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
    path
}

/// An error has to be one line, with nothing that controls a terminal.
fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    let check = |message: String| assert!(!message.contains(char::is_control), "{message:?}");
    result.map_err(|error| check(error.to_string())).ok()
}

pub fn matrix(bytes: &[u8]) {
    let path = file("input", bytes);
    let Some(whole) = accepted(read_matrix(path)) else {
        return;
    };
    if whole.dim().0 * whole.dim().1 > MOST_VALUES {
        return;
    }
    let copy = ["copy.mtx", "copy.npy", "copy.csv", "copy.txt"][bytes.len() % 4];
    write_matrix(copy, &whole).unwrap();
    assert_eq!(read_matrix(copy).unwrap(), whole);
    let every_other = Stripes {
        width: &|_| 1,
        reader: 0,
        readers: 2,
    };
    let part = Input::read_stripes(path, every_other).unwrap();
    let part = part.into_matrix().into_complex();
    assert_eq!(part, whole.into_complex().slice(s![.., ..;2]));
}

pub fn records(bytes: &[u8]) {
    let read = Records::read(file("input", bytes), "times", |name| name == "time_ms");
    let Some(records) = accepted(read) else {
        return;
    };
    let columns = (0..records.names().len()).filter(|&column| records.is_numeric(column));
    for column in accepted(records.numbers(&Vec::from_iter(columns))).unwrap_or_default() {
        assert!(column.len() == records.rows() && column.iter().all(|x| x.is_finite()));
    }
}

pub fn netcdf(bytes: &[u8]) {
    let Some(dataset) = accepted(Dataset::open(file("input", bytes))) else {
        return;
    };
    for variable in dataset.variables() {
        let shape = variable.shape();
        let is_small = shape.iter().copied().fold(1, usize::saturating_mul) <= MOST_VALUES;
        if variable.kind == Kind::Text {
            is_small.then(|| accepted(dataset.read_text(variable)));
            continue;
        }
        let last = Vec::from_iter(shape.iter().map(|&n| n.saturating_sub(1)..n));
        let last = accepted(dataset.read(variable, &last));
        let all = is_small.then(|| accepted(dataset.read_all(variable)));
        if let (Some(Some(all)), Some(last)) = (all, last) {
            let bits = |values: &[f64]| values.last().map(|value| value.to_bits());
            assert_eq!(bits(&all), bits(&last));
        }
    }
}

/// The file is both the source and the grid. Its length chooses the options.
pub fn regrid(bytes: &[u8]) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    let (path, choice) = (file("input", bytes), bytes.len());
    let methods = [Method::Bilinear, Method::Nearest, Method::Conservative];
    let job = (Job::new([path], path).output("out.nc").cache(false))
        .method(methods[choice % 3])
        .downscale(choice % 2 == 1);
    // Steps this long are few, whatever times the file has.
    let job = match choice % 5 {
        0 => job.every(Duration::from_secs(1 << 36)).ldasin("forcing"),
        _ => job,
    };
    if accepted(job.run(&RUNTIME)).is_some() {
        Dataset::open("out.nc").unwrap();
    }
}

/// A line each for the units, the calendar and a value.
pub fn times_and_units(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let [given, calendar, value] = [(); 3].map(|()| lines.next().unwrap_or(""));
    units::to_kelvin(given);
    units::parse(given).inspect(|(size, _)| assert!(size.is_normal()));
    let mut attributes = Attributes::default();
    attributes.set("units", given);
    attributes.set("calendar", calendar);
    if let Some(clock) = Clock::of(&attributes)
        && let Some(time) = clock.instant(value.parse().unwrap_or(0.0))
    {
        let date = clock.calendar.date(time);
        assert_eq!(clock.calendar.instant(date), Some(time), "{date}");
    }
}

pub fn pickle(bytes: &[u8]) {
    let path = file("cudnn6.0-5_2-forward.pickle", bytes);
    accepted(Network::import_megdnn(path)).inspect(|networks| use_networks(networks));
}

pub fn network(bytes: &[u8]) {
    accepted(Network::read_all(file("input", bytes))).inspect(|networks| use_networks(networks));
}

fn use_networks(networks: &[Network]) {
    for network in networks {
        network.predict(&vec![3.0; network.features().count()]);
    }
    for language in [Language::C, Language::Rust] {
        Network::export(networks, language).unwrap();
    }
    let copy = file(
        "copy.json",
        Network::file_text(networks).unwrap().as_bytes(),
    );
    assert_eq!(Network::read_all(copy).unwrap().len(), networks.len());
}

/// The machine's three files and a model, with `@` between them.
pub fn starpu(bytes: &[u8]) {
    let mut parts = bytes.splitn(4, |&byte| byte == b'@');
    let mut next = || parts.next().unwrap_or_default();
    for name in ["config", "bandwidth", "latency"] {
        file(&format!("bus/host.{name}"), next());
    }
    let model = next();
    for name in ["11", "21", "22"] {
        file(&format!("codelets/chol_model_{name}.host"), model);
    }
    let scheduler = Scheduler::ALL[bytes.len() % Scheduler::ALL.len()].0;
    if let Some(simulation) = accepted(Simulation::cholesky(".", "host", 3, scheduler)) {
        simulation.summary_json();
        simulation.write_trace(io::sink()).unwrap();
    }
}

pub fn trace(bytes: &[u8]) {
    if let Some(report) = accepted(Report::read(file("input", bytes))) {
        std::hint::black_box((report.to_string(), report.summary_json()));
        report.write_html(io::sink()).unwrap();
    }
}
