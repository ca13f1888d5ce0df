//! The settings of a convolution, the shapes that they allow, and its three directions as tasks.

use anabranch::{Flow, Result, Runtime, Task};

use crate::codelets::{Accesses, Direction, Workload};
use crate::problem::{Problem, Span};
use crate::{Algorithm, mistake};

/// The largest stride, dilation and padding. It keeps every position far from overflow.
const MOST: usize = 1 << 20;

/// How weights of shape `[K, C / groups, R, S]` turn an input `[N, C, H, W]` into an output
/// `[N, K, P, Q]`. As in neural networks, the filters are not mirrored, and padding is zeros.
///
/// The settings are checked when they meet arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "settings do nothing until they are used"]
pub struct Convolution {
    stride: Pair,
    dilation: Pair,
    padding: [Pair; 2],
    groups: usize,
    workspace_limit: usize,
    algorithm: Option<Algorithm>,
}

/// A setting for the rows and one for the columns: `(2, 1)`, `[2, 1]`, or `2` for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair([usize; 2]);

impl From<usize> for Pair {
    fn from(both: usize) -> Self {
        Self([both; 2])
    }
}

impl From<(usize, usize)> for Pair {
    fn from(pair: (usize, usize)) -> Self {
        Self(pair.into())
    }
}

impl From<[usize; 2]> for Pair {
    fn from(pair: [usize; 2]) -> Self {
        Self(pair)
    }
}

impl Default for Convolution {
    fn default() -> Self {
        Self::new()
    }
}

impl Convolution {
    /// Stride 1, dilation 1, one group and no padding.
    pub fn new() -> Self {
        Self {
            stride: 1.into(),
            dilation: 1.into(),
            padding: [0.into(); 2],
            groups: 1,
            workspace_limit: usize::MAX,
            algorithm: None,
        }
    }

    /// How far the filter moves from one output to the next.
    pub fn stride(mut self, stride: impl Into<Pair>) -> Self {
        self.stride = stride.into();
        self
    }

    /// How far apart the filter's taps are.
    pub fn dilation(mut self, dilation: impl Into<Pair>) -> Self {
        self.dilation = dilation.into();
        self
    }

    /// The zeros on each side of the input.
    pub fn padding(self, padding: impl Into<Pair>) -> Self {
        let padding = padding.into();
        self.uneven_padding(padding, padding)
    }

    /// The zeros above and to the left of the input, and those below and to the right.
    pub fn uneven_padding(mut self, before: impl Into<Pair>, after: impl Into<Pair>) -> Self {
        self.padding = [before.into(), after.into()];
        self
    }

    /// Cuts the channels and the filters into this many groups. A filter sees only its own.
    pub fn groups(mut self, groups: usize) -> Self {
        self.groups = groups;
        self
    }

    /// Leaves out algorithms that need more bytes of temporary memory. If none is left, the task
    /// fails, and says the least that would do.
    pub fn workspace_limit(mut self, bytes: usize) -> Self {
        self.workspace_limit = bytes;
        self
    }

    /// Uses only this algorithm. If it does not apply, the task fails.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.algorithm = Some(algorithm);
        self
    }

    /// The shape of the output.
    ///
    /// # Errors
    /// If the shapes and the settings make no convolution.
    #[track_caller]
    pub fn output_shape(&self, input: &[usize], weights: &[usize]) -> Result<[usize; 4]> {
        Ok(self.problem(input, weights)?.output_shape())
    }

    /// Submits a task that computes the output, from `(input.read(), weights.read(), output.write())`.
    ///
    /// # Errors
    /// If the shapes do not agree.
    #[track_caller]
    pub fn forward(&self, f: &mut Flow<'_>, accesses: Accesses) -> Result<Task> {
        let (input, weights, output) = &accesses;
        let problem = self.matching([input.shape(), weights.shape(), output.shape()])?;
        let workload = Workload::new(problem, f.threads());
        Ok(self.submit(f, Direction::Forward, accesses, workload))
    }

    /// Submits a task that computes the input's gradient, from
    /// `(output_gradient.read(), weights.read(), input_gradient.write())`.
    ///
    /// # Errors
    /// If the shapes do not agree.
    #[track_caller]
    pub fn backward_data(&self, f: &mut Flow<'_>, accesses: Accesses) -> Result<Task> {
        let (output, weights, input) = &accesses;
        let problem = self.matching([input.shape(), weights.shape(), output.shape()])?;
        let workload = Workload::new(problem, f.threads());
        Ok(self.submit(f, Direction::BackwardData, accesses, workload))
    }

    /// Submits a task that computes the weights' gradient, from
    /// `(input.read(), output_gradient.read(), weight_gradient.write())`.
    ///
    /// # Errors
    /// If the shapes do not agree.
    #[track_caller]
    pub fn backward_filter(&self, f: &mut Flow<'_>, accesses: Accesses) -> Result<Task> {
        let (input, output, weights) = &accesses;
        let problem = self.matching([input.shape(), weights.shape(), output.shape()])?;
        let workload = Workload::new(problem, f.threads());
        Ok(self.submit(f, Direction::BackwardFilter, accesses, workload))
    }

    pub(crate) fn submit(
        &self,
        f: &mut Flow<'_>,
        direction: Direction,
        accesses: Accesses,
        workload: Workload,
    ) -> Task {
        let mut task = f
            .with()
            .location(workload.caller)
            .workspace_limit(self.workspace_limit);
        if let Some(algorithm) = self.algorithm {
            task = task.variant(algorithm.name());
        }
        let wants_kernel = self.algorithm == Some(Algorithm::Kernel);
        task.call(direction.codelet(wants_kernel), accesses, workload)
    }

    /// An algorithm that was named for the output may not exist for the gradients.
    pub(crate) fn for_gradients(mut self) -> Self {
        self.algorithm
            .take_if(|named| !matches!(named, Algorithm::Kernel | Algorithm::Blas));
        self
    }

    /// What the model expects to be fastest on the CPU, if it has an opinion.
    pub(crate) fn choose(&self, runtime: &Runtime, workload: &Workload) -> Option<Algorithm> {
        let allowed = |algorithm| {
            let bytes = Direction::Forward.workspace(algorithm, workload);
            bytes.is_some_and(|bytes| bytes <= self.workspace_limit)
        };
        self.algorithm
            .or_else(|| Direction::Forward.choose(runtime, workload, allowed))
    }

    /// From the shapes of the input, the weights and the output.
    #[track_caller]
    pub(crate) fn matching(&self, [input, weights, output]: [&[usize]; 3]) -> Result<Problem> {
        let problem = self.problem(input, weights)?;
        match problem.output_shape() {
            expected if expected == output => Ok(problem),
            expected => Err(mistake(format_args!(
                "an input of shape {input:?} and weights of shape {weights:?} give an output of \
                 shape {expected:?}, not {output:?}"
            ))),
        }
    }

    /// Checks all that does not depend on an input.
    #[track_caller]
    pub(crate) fn check(&self, weights: &[usize]) -> Result<[usize; 4]> {
        let [before, after] = self.padding;
        for (name, Pair(values), least) in [
            ("stride", self.stride, 1),
            ("dilation", self.dilation, 1),
            ("padding", before, 0),
            ("padding", after, 0),
        ] {
            if let Some(value) = values.iter().find(|value| !(least..=MOST).contains(value)) {
                return Err(mistake(format_args!(
                    "the {name} is {value}, but must be from {least} to {MOST}"
                )));
            }
        }
        let groups = self.groups;
        match *weights {
            [_, _, _, _] if weights.contains(&0) => Err(mistake(format_args!(
                "the weights have the shape {weights:?}, but no axis may be empty"
            ))),
            [k, ..] if weights.len() == 4 && (groups == 0 || k % groups != 0) => Err(mistake(
                format_args!("{k} filters cannot be cut into {groups} equal groups"),
            )),
            [k, c, r, s] => Ok([k, c, r, s]),
            _ => Err(mistake(format_args!(
                "the weights have the shape {weights:?}, but need four axes: filters, channels, \
                 height and width"
            ))),
        }
    }

    #[track_caller]
    pub(crate) fn problem(&self, input: &[usize], weights: &[usize]) -> Result<Problem> {
        let ([filters, channels, r, s], groups) = (self.check(weights)?, self.groups);
        let &[images, found, height, width] = input else {
            return Err(mistake(format_args!(
                "the input has the shape {input:?}, but needs four axes: images, channels, height \
                 and width"
            )));
        };
        if channels.checked_mul(groups) != Some(found) {
            return Err(mistake(format_args!(
                "the input has {found} channels, but weights of shape {weights:?} take {channels} \
                 for each of {groups} group{}",
                if groups == 1 { "" } else { "s" }
            )));
        }
        let problem = Problem {
            images,
            groups,
            channels,
            filters: filters / groups,
            rows: self.span(0, height, r)?,
            columns: self.span(1, width, s)?,
        };
        for shape in problem.shapes() {
            if shape.iter().map(|&n| n.max(1) as f64).product::<f64>() >= 2_f64.powi(48) {
                return Err(mistake(format_args!(
                    "an array of shape {shape:?} is too large"
                )));
            }
        }
        Ok(problem)
    }

    #[track_caller]
    fn span(&self, axis: usize, input: usize, filter: usize) -> Result<Span> {
        let (stride, dilation) = (self.stride.0[axis], self.dilation.0[axis]);
        let [before, after] = self.padding.map(|padding| padding.0[axis]);
        let reach = (filter - 1).saturating_mul(dilation).saturating_add(1);
        let (padded, name) = (
            input.saturating_add(before + after),
            ["rows", "columns"][axis],
        );
        if input == 0 {
            return Err(mistake(format_args!("the input has no {name}")));
        } else if reach > padded {
            return Err(mistake(format_args!(
                "the filter spans {reach} {name}, but the input has {padded} with its padding"
            )));
        }
        Ok(Span {
            input,
            filter,
            output: (padded - reach) / stride + 1,
            stride,
            dilation,
            padding: before as isize,
        })
    }
}
