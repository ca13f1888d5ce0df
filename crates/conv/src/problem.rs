//! The sizes of one convolution.

/// One spatial axis. Output `o` is the sum over `t` of `filter[t] · input[self.source(o, t)]`, where
/// the input is zero outside its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub input: usize,
    pub filter: usize,
    pub output: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before the first input. If it is negative, the first inputs are left out.
    pub padding: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub images: usize,
    pub groups: usize,
    /// The input channels of one group.
    pub channels: usize,
    /// The output channels of one group.
    pub filters: usize,
    pub rows: Span,
    pub columns: Span,
}

impl Span {
    pub fn source(&self, output: usize, tap: usize) -> isize {
        (output * self.stride + tap * self.dilation) as isize - self.padding
    }

    /// How many inputs there are from the first tap to the last.
    pub fn reach(&self) -> usize {
        (self.filter - 1) * self.dilation + 1
    }

    /// The outputs for which `tap` falls on the input, and not on padding.
    pub fn inside(&self, tap: usize) -> std::ops::Range<usize> {
        let outputs_before = |input: isize| {
            let distance = usize::try_from(input - self.source(0, tap)).unwrap_or(0);
            distance.div_ceil(self.stride).min(self.output)
        };
        outputs_before(0)..outputs_before(self.input as isize)
    }

    /// Whether neighbouring outputs and taps both use neighbouring inputs.
    pub fn is_dense(&self) -> bool {
        self.stride == 1 && (self.dilation == 1 || self.filter == 1)
    }

    fn is_identity(&self) -> bool {
        (self.filter, self.stride, self.padding, self.output) == (1, 1, 0, self.input)
    }
}

impl Problem {
    pub fn input_shape(&self) -> [usize; 4] {
        let channels = self.groups * self.channels;
        [self.images, channels, self.rows.input, self.columns.input]
    }

    pub fn weight_shape(&self) -> [usize; 4] {
        let filters = self.groups * self.filters;
        [
            filters,
            self.channels,
            self.rows.filter,
            self.columns.filter,
        ]
    }

    pub fn output_shape(&self) -> [usize; 4] {
        let filters = self.groups * self.filters;
        [self.images, filters, self.rows.output, self.columns.output]
    }

    /// Of the input, the weights and the output.
    pub fn shapes(&self) -> [[usize; 4]; 3] {
        [self.input_shape(), self.weight_shape(), self.output_shape()]
    }

    /// The inputs of one channel of one image.
    pub fn plane(&self) -> usize {
        self.rows.input * self.columns.input
    }

    pub fn taps(&self) -> usize {
        self.rows.filter * self.columns.filter
    }

    /// The terms of one output.
    pub fn depth(&self) -> usize {
        self.channels * self.taps()
    }

    /// The outputs of one filter on one image.
    pub fn pixels(&self) -> usize {
        self.rows.output * self.columns.output
    }

    /// The multiply-adds of the definition.
    pub fn work(&self) -> f64 {
        let outputs = self.output_shape().map(|length| length as f64);
        outputs.iter().product::<f64>() * self.depth() as f64
    }

    pub fn is_depthwise(&self) -> bool {
        self.channels == 1 && self.filters == 1
    }

    /// Whether it is a matrix product as it stands.
    pub fn is_pointwise(&self) -> bool {
        self.rows.is_identity() && self.columns.is_identity()
    }
}
