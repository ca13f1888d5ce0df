//! A machine's processors and links, from its `.config`, `.bandwidth` and `.latency` files.

use std::ops::RangeInclusive;

use anabranch_engine::policy::HOST;

use super::words::{Word, lines};

/// StarPU's numbers for the kinds of processor.
pub(super) const CPU: u32 = 0;
const CUDA: u32 = 1;
const OPENCL: u32 = 2;

const MOST_CORES: usize = 4096;
/// A policy takes 64 memories.
const MOST_GPUS: usize = 63;

#[derive(Debug, PartialEq)]
pub(super) struct Config {
    pub(super) cores: usize,
    pub(super) gpus: usize,
    pub(super) architecture: u32,
    /// The tables start with the host's memories.
    numa_nodes: usize,
}

/// What a table holds.
pub(super) struct Quantity {
    what: &'static str,
    plausible: RangeInclusive<f64>,
}

pub(super) const BANDWIDTH: Quantity = Quantity {
    what: "a bandwidth of 0.001 to 1e9 MB/s",
    plausible: 1e-3..=1e9,
};
pub(super) const LATENCY: Quantity = Quantity {
    what: "a latency of 0 to 1e9 microseconds",
    plausible: 0.0..=1e9,
};

impl Config {
    /// Each version has other lines, so only their comments tell them apart. StarPU lists a CUDA
    /// card again under OpenCL, so OpenCL devices count only where there is no such card.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let plain = |text: &str| text.to_lowercase().replace(char::is_whitespace, "");
        let count = |label: &str, most: usize| {
            let is_labelled = |comment: &str| plain(comment).contains(&plain(label));
            let Some(line) = lines(text).find(|line| is_labelled(line.comment)) else {
                return Ok(None);
            };
            let what = format!("a number of {label}, at most {most}");
            let mut words = line.words();
            let word = words.next().expect("the line holds more than a comment");
            match (word.parse(&what)?, words.next()) {
                (_, Some(extra)) => Err(extra.is_not("a comment")),
                (count, None) if count <= most => Ok(Some(count)),
                _ => Err(word.is_not(&what)),
            }
        };
        let required = |label, most| {
            count(label, most)?.ok_or_else(|| format!("no line ends in “# Number of {label}”"))
        };
        let cores = required("CPUs", MOST_CORES)?;
        let (architecture, gpus) = match required("CUDA devices", MOST_GPUS)? {
            0 => (OPENCL, count("OpenCL devices", MOST_GPUS)?.unwrap_or(0)),
            cards => (CUDA, cards),
        };
        Ok(Self {
            cores,
            gpus,
            architecture,
            numa_nodes: count("NUMA nodes", MOST_CORES)?.unwrap_or(1).max(1),
        })
    }

    pub(super) fn name(&self, memory: usize) -> String {
        match (memory, self.architecture) {
            (HOST, _) => "cpu".into(),
            (_, CUDA) => format!("cuda:{}", memory - 1),
            _ => format!("opencl:{}", memory - 1),
        }
    }

    /// The table's entries by source and destination memory. Only GPUs may lack a link.
    pub(super) fn table(
        &self,
        text: &str,
        quantity: &Quantity,
    ) -> Result<Vec<Vec<Option<f64>>>, String> {
        let rows = Vec::from_iter(lines(text).map(|line| Vec::from_iter(line.words())));
        let (needed, gpus) = (self.numa_nodes + self.gpus, self.gpus);
        if rows.len() < needed {
            let rows = rows.len();
            return Err(format!(
                "the table has {rows} rows, but a machine with {gpus} GPUs needs {needed}"
            ));
        }
        // A lost or added word or line would shift the others to the wrong links.
        for (index, row) in rows.iter().enumerate() {
            if row.len() != rows.len() {
                let (line, columns, rows) = (row[0].line, row.len(), rows.len());
                return Err(format!(
                    "line {line}: the table has {rows} rows, but this one has {columns} columns"
                ));
            }
            (row.iter()).try_for_each(|word| word.parse::<f64>(quantity.what).map(drop))?;
            if index < needed && row[index].parse::<f64>(quantity.what)?.abs() > 0.0 {
                return Err(row[index].is_not("0 on the diagonal"));
            }
        }
        let node = |memory: usize| match memory {
            HOST => 0,
            _ => self.numa_nodes + memory - 1,
        };
        let entry = |from: usize, to: usize| {
            let word: Word<'_> = rows[node(from)][node(to)];
            match word.parse::<f64>(quantity.what)? {
                _ if from == to => Ok(None),
                value if quantity.plausible.contains(&value) => Ok(Some(value)),
                value if from != HOST && to != HOST && (value.is_nan() || value == 0.0) => Ok(None),
                _ => Err(word.is_not(quantity.what)),
            }
        };
        let row = |from| (0..=gpus).map(|to| entry(from, to)).collect();
        (0..=gpus).map(row).collect()
    }
}
