//! Gives a launch's box of items an origin, like OpenCL's global work offset.

use crate::ir::{Binary, Id, Kernel, Operation, Statement, ValueId, walk_mut};
use crate::{ParameterType, Type};

/// `kernel` with a `U64` parameter for each of the three dimensions after its own, which is added to
/// every global id. The parameters are the same for all items, so lanes stay contiguous.
pub fn add_origin(kernel: &Kernel) -> Kernel {
    let mut program = (**kernel).clone();
    let mut prologue = Vec::new();
    for dimension in 0..3 {
        let position = program.signature.parameters.len();
        (program.signature.parameters).push(ParameterType::Scalar(Type::U64.into()));
        program.parameter_names.push(format!("origin{dimension}"));

        let global_id = Operation::Id(Id::Global, dimension);
        let mut define = |operation| {
            let value = ValueId(program.values.len() as u32);
            program.values.push(Type::U64);
            prologue.push(Statement::Let(value, operation));
            value
        };
        let mut sum = None;
        walk_mut(&mut program.body, &mut |statement| {
            if let Statement::Let(_, operation) = statement
                && *operation == global_id
            {
                *operation = *sum.get_or_insert_with(|| {
                    let origin = define(Operation::Parameter { position, part: 0 });
                    Operation::Binary(Binary::Add, define(global_id), origin)
                });
            }
        });
    }
    program.body.splice(0..0, prologue);
    Kernel::new(program).expect("adding a parameter to an id keeps a kernel valid")
}
