//! Chooses the launch dimension along which neighbouring items touch neighbouring elements.

use super::{Binary, Id, Kernel, Operation, Place, Space, Statement, walk};
use crate::ParameterType;

/// For each launch dimension, whether a number goes up by one when the global id does.
type Follows = [bool; 3];

impl Kernel {
    /// The launch dimension whose global id best follows the arrays' unit-stride axes. It is 0 for
    /// a grouped kernel, and on a tie the lowest.
    pub fn lane_dimension(&self) -> usize {
        if self.signature.grouped {
            return 0;
        }
        let mut values = vec![Follows::default(); self.values.len()];
        let mut variables = vec![Follows::default(); self.variables.len()];
        let mut votes = [0_usize; 3];
        walk(&self.body, &mut |statement| {
            let (place, weight) = match statement {
                Statement::Let(value, operation) => {
                    values[value.index()] = follows(*operation, &values, &variables);
                    return;
                }
                Statement::Declare(variable, first) => {
                    variables[variable.index()] = values[first.index()];
                    return;
                }
                Statement::Load(_, place) => (place, 2),
                // A scattered store costs more than a gathered load.
                Statement::Store(place, _) => (place, 3),
                _ => return,
            };
            if let Some(axis) = self.unit_stride_axis(place) {
                for (votes, follows) in votes.iter_mut().zip(values[place.indices[axis].index()]) {
                    *votes += weight * usize::from(follows);
                }
            }
        });
        (0..3).rev().max_by_key(|&d| votes[d]).unwrap_or(0)
    }

    fn unit_stride_axis(&self, place: &Place) -> Option<usize> {
        let Space::Parameter(position) = self.arrays[place.array.index()].space else {
            return None;
        };
        match self.signature.parameters[position] {
            ParameterType::Array { unit_stride, .. } => unit_stride,
            ParameterType::Scalar(_) => None,
        }
    }
}

fn follows(operation: Operation, values: &[Follows], variables: &[Follows]) -> Follows {
    match operation {
        Operation::Id(Id::Global | Id::Group, dimension) => {
            std::array::from_fn(|d| d == usize::from(dimension))
        }
        Operation::Get(variable) => variables[variable.index()],
        Operation::Cast(a)
        | Operation::Binary(
            Binary::Subtract | Binary::Remainder | Binary::Modulo | Binary::FromEnd,
            a,
            _,
        ) => values[a.index()],
        // Clamped indices follow the id for all but a few items.
        Operation::Binary(Binary::Add | Binary::Min | Binary::Max, a, b)
        | Operation::Select(_, a, b) => {
            std::array::from_fn(|d| values[a.index()][d] || values[b.index()][d])
        }
        _ => Follows::default(),
    }
}
