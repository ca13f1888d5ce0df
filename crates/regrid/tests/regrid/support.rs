//! Files made on the spot.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anabranch::Runtime;
use anabranch_formats::netcdf::{
    Attributes, Dataset, Dimension, Kind, Plan, Variable, Version, Writer,
};
use anabranch_regrid::{Job, Summary};

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::builder().threads(2).build().unwrap());

pub fn evenly(first: f64, step: f64, count: usize) -> Vec<f64> {
    (0..count).map(|i| first + step * i as f64).collect()
}

#[track_caller]
pub fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    assert_eq!(found.len(), wanted.len());
    for (i, (a, b)) in found.iter().zip(wanted).enumerate() {
        assert!(
            (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan()),
            "[{i}] is {a}, not {b}"
        );
    }
}

/// A file being put together.
#[derive(Clone, Default)]
pub struct File {
    pub attributes: Attributes,
    axes: Vec<Dimension>,
    variables: Vec<(Variable, Vec<f64>)>,
}

impl File {
    pub fn on(lat: &[f64], lon: &[f64]) -> Self {
        (Self::default().axis("lat", "degrees_north", lat)).axis("lon", "degrees_east", lon)
    }

    /// Two by two cells around 40°N 105°W.
    pub fn small() -> Self {
        Self::on(&[39.0, 41.0], &[-106.0, -104.0])
    }

    pub fn hours(self, hours: &[f64]) -> Self {
        self.axis("time", "hours since 2021-06-21", hours)
    }

    pub fn dimension(mut self, name: &str, length: usize) -> Self {
        self.axes.push(Dimension::new(name, length));
        self
    }

    pub fn axis(self, name: &str, units: &str, values: &[f64]) -> Self {
        self.dimension(name, values.len())
            .field(name, units, name, |at| values[at[0]])
    }

    /// `axes` are separated by spaces.
    pub fn field(
        mut self,
        name: &str,
        units: &str,
        axes: &str,
        value: impl Fn(&[usize]) -> f64,
    ) -> Self {
        let axis = |name| {
            self.axes
                .iter()
                .find(|axis| axis.name == name)
                .unwrap()
                .clone()
        };
        let mut variable = Variable::new(name, Kind::F64, axes.split_whitespace().map(axis));
        if !units.is_empty() {
            variable.attributes.set("units", units);
        }
        let indices = ndarray::indices(variable.shape()).into_iter();
        let values = indices
            .map(|at| value(ndarray::Dimension::slice(&at)))
            .collect();
        self.variables.push((variable, values));
        self
    }

    /// The same at every place, with a value for each time.
    pub fn uniform(self, name: &str, units: &str, values: &[f64]) -> Self {
        self.field(name, units, "time lat lon", |at| values[at[0]])
    }

    /// Sets an attribute of the latest variable.
    pub fn with(mut self, name: &str, text: &str) -> Self {
        self.variables
            .last_mut()
            .unwrap()
            .0
            .attributes
            .set(name, text);
        self
    }

    fn save(&self, path: &Path) {
        let variables = Vec::from_iter(self.variables.iter().map(|pair| pair.0.clone()));
        let plan = Plan::new(&self.attributes, &variables, Version::Classic).unwrap();
        let writer = Writer::open(path, &plan).unwrap();
        writer.write_header().unwrap();
        for (index, (_, values)) in self.variables.iter().enumerate() {
            writer.write(index, 0, values).unwrap();
        }
    }
}

/// A folder with the sources `0.nc`, `1.nc` and so on, and `grid.nc`.
pub struct Case {
    folder: tempfile::TempDir,
    pub sources: Vec<PathBuf>,
}

impl Case {
    pub fn new(sources: &[File], grid: &File) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let paths =
            Vec::from_iter((0..sources.len()).map(|i| folder.path().join(format!("{i}.nc"))));
        sources
            .iter()
            .zip(&paths)
            .for_each(|(file, path)| file.save(path));
        grid.save(&folder.path().join("grid.nc"));
        Self {
            folder,
            sources: paths,
        }
    }

    /// Onto the one cell at 40°N 105°W.
    pub fn onto_point(sources: &[File]) -> Self {
        Self::new(
            sources,
            &File::on(&[40.0], &[-105.0]).field("HGT", "", "lat lon", |_| 1500.0),
        )
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn job<'j>(&self) -> Job<'j> {
        Job::new(&self.sources, self.path("grid.nc"))
            .output(self.path("out.nc"))
            .cache(false)
    }

    #[track_caller]
    pub fn run(&self, job: Job<'_>) -> (Summary, Dataset) {
        (
            job.run(&RUNTIME).unwrap(),
            Dataset::open(self.path("out.nc")).unwrap(),
        )
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names =
            Vec::from_iter(entries.map(|e| e.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// It fails with one line that has these words, and leaves nothing behind.
    #[track_caller]
    pub fn assert_fails(&self, job: Job<'_>, words: &[&str]) {
        let before = self.names_in("");
        let error = job.run(&RUNTIME).unwrap_err().to_string();
        assert!(
            words.iter().all(|word| error.contains(word)) && !error.contains('\n'),
            "{error}"
        );
        assert_eq!(self.names_in(""), before);
    }
}

#[track_caller]
pub fn values(file: &Dataset, name: &str) -> Vec<f64> {
    file.read_all(file.variable(name).unwrap()).unwrap()
}

#[track_caller]
pub fn text<'f>(file: &'f Dataset, name: &str, attribute: &str) -> &'f str {
    file.variable(name)
        .unwrap()
        .attributes
        .text(attribute)
        .unwrap()
}
