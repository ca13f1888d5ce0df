//! A launch with its data, which any back end can run.

use anabranch_devices::Outcome;
use anabranch_devices::launch::{Argument, Array};
use anabranch_kernel::ir::{Builder, Kernel};
use anabranch_kernel::launch::{Grid, Layout};
use anabranch_kernel::{ElementType, ParameterType, Signature};

use crate::data::interpret;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Scalar([u64; 2]),
    /// The first element is `offset` bytes into `memory`.
    Array {
        memory: Vec<u64>,
        offset: usize,
        layout: Layout,
    },
}

/// A parameter and its argument.
pub type Input = (ParameterType, Value);

/// An array with these strides, in memory whose every word, gaps included, is `fill(its index)`.
pub fn strided(
    element: impl Into<ElementType>,
    axes: &[(usize, isize)],
    fill: impl Fn(u64) -> u64,
) -> Input {
    let element = element.into();
    let layout = Layout {
        shape: axes.iter().map(|axis| axis.0).collect(),
        strides: axes.iter().map(|axis| axis.1).collect(),
    };
    let reach = |sign| -> usize {
        let towards = axes.iter().filter(|(_, stride)| stride.signum() == sign);
        let steps =
            towards.map(|(length, stride)| length.saturating_sub(1) * stride.unsigned_abs());
        element.size() * steps.sum::<usize>()
    };
    let words = (reach(-1) + reach(1) + element.size()).div_ceil(8);
    let ty = ParameterType::Array {
        element,
        axes: axes.len(),
        unit_stride: axes.iter().position(|&(_, stride)| stride == 1),
    };
    let value = Value::Array {
        memory: (0..words as u64).map(fill).collect(),
        offset: reach(-1),
        layout,
    };
    (ty, value)
}

/// An array in row-major order.
pub fn array(element: impl Into<ElementType>, shape: &[usize], fill: impl Fn(u64) -> u64) -> Input {
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    let axes: Vec<_> = (0..shape.len()).map(|a| (shape[a], stride(a))).collect();
    strided(element, &axes, fill)
}

pub fn scalar(element: impl Into<ElementType>, bits: [u64; 2]) -> Input {
    (ParameterType::Scalar(element.into()), Value::Scalar(bits))
}

/// Arguments that point into `values`. Every array is writable.
pub fn arguments(parameters: &[ParameterType], values: &mut [Value]) -> Vec<Argument<*mut u8>> {
    let each = parameters.iter().zip(values).map(|pair| match pair {
        (&ParameterType::Scalar(element), &mut Value::Scalar(bits)) => {
            Argument::Number { element, bits }
        }
        (
            &ParameterType::Array { element, .. },
            Value::Array {
                memory,
                offset,
                layout,
            },
        ) => Argument::Array(Array {
            memory: memory.as_mut_ptr().wrapping_byte_add(*offset).cast(),
            element,
            layout: layout.clone(),
            writable: true,
        }),
        _ => panic!("a value does not fit its parameter"),
    });
    each.collect()
}

pub fn items(items: [u64; 3]) -> Grid {
    Grid::Items {
        dimensions: 3,
        items,
    }
}

pub fn groups(groups: [u64; 3], size: [u64; 3]) -> Grid {
    Grid::Groups {
        dimensions: 3,
        groups,
        size,
    }
}

#[derive(Clone)]
pub struct Case {
    pub kernel: Kernel,
    pub grid: Grid,
    pub values: Vec<Value>,
}

impl Case {
    pub fn new(
        name: &str,
        grid: Grid,
        inputs: Vec<Input>,
        body: impl FnOnce(&mut Builder),
    ) -> Self {
        let (parameters, values) = inputs.into_iter().unzip();
        let signature = Signature {
            parameters,
            grouped: matches!(grid, Grid::Groups { .. }),
        };
        let mut builder = Builder::new(name, signature);
        body(&mut builder);
        Self {
            kernel: builder.finish().unwrap(),
            grid,
            values,
        }
    }

    /// The values after `launch` has run on a copy of them.
    pub fn run(
        &self,
        launch: impl FnOnce(&Grid, &[Argument<*mut u8>]) -> Outcome,
    ) -> Outcome<Vec<Value>> {
        let mut values = self.values.clone();
        let arguments = arguments(&self.kernel.signature.parameters, &mut values);
        Ok(launch(&self.grid, &arguments)?.map(|()| values))
    }

    /// Checks that `launch` gives the interpreter's fault, or else its bits in all of the memory.
    pub fn check(&self, launch: impl FnOnce(&Grid, &[Argument<*mut u8>]) -> Outcome) {
        let name = &self.kernel.name;
        let expected = self.run(|grid, arguments| {
            // SAFETY: the arguments were made with the signature, and point into copies.
            Ok(unsafe { interpret(&self.kernel, grid, arguments) })
        });
        let got = self
            .run(launch)
            .unwrap_or_else(|failure| panic!("{name}: {failure}"));
        match (got, expected.unwrap()) {
            (Err(got), Err(expected)) => {
                assert_eq!(got, expected, "{name}");
            }
            (Ok(got), Ok(expected)) => {
                for (position, pair) in got.iter().zip(&expected).enumerate() {
                    let (Value::Array { memory: a, .. }, Value::Array { memory: b, .. }) = pair
                    else {
                        continue;
                    };
                    if let Some(i) = (0..a.len()).find(|&i| a[i] != b[i]) {
                        panic!(
                            "{name}: word {i} of p{position} is {:#x}, not {:#x}",
                            a[i], b[i]
                        );
                    }
                }
            }
            (got, expected) => panic!("{name}: {:?}, not {:?}", got.err(), expected.err()),
        }
    }
}
