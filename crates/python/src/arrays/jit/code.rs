//! Turns the translator's instructions into the kernel compiler's IR.
//!
//! An instruction is a tuple of a tag and its fields. A value may be complex, and an operation means what it
//! does for lazy arrays.

use std::collections::HashMap;

use anabranch_array::untyped::{Lowering, Op, Parts};
use anabranch_base::ElementType;
use anabranch_devices::launch::Lifted;
use anabranch_kernel::check::on_large_stack;
use anabranch_kernel::ir::{
    self, ArrayId, Binary, Builder, Label, Maths, Operation, Place, Statement, VariableId,
};
use anabranch_kernel::{ParameterType, PartType, Signature, Type, passes};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Any, Named, tagged, unknown};
use crate::errors;

/// A loop that is ready to be compiled.
#[pyclass(frozen, name = "LoopCode", module = "anabranch._native")]
pub struct Code {
    pub lifted: Lifted,
    pub parameters: Vec<ParameterType>,
}

/// `anabranch._jit.code.Program`, which explains the fields.
#[derive(FromPyObject)]
struct Program<'py> {
    name: String,
    parameters: Vec<(Named, usize, Option<usize>)>,
    body: Any<'py>,
    parallel: Option<u32>,
    independent: Vec<(u32, Vec<usize>)>,
    reordered: Vec<u32>,
    turns: Vec<(u32, u64)>,
    flat: Vec<usize>,
    state_words: usize,
    partial_words: usize,
    arena_bytes: usize,
    least_turns: Option<u64>,
}

/// Whether there is an operation of this name for operands of this type.
#[pyfunction]
pub fn jit_takes(name: &str, element: Named) -> bool {
    Op::named(name).is_some_and(|op| op.takes(element.0))
}

#[pymethods]
impl Code {
    #[new]
    fn new(py: Python<'_>, program: Program<'_>) -> PyResult<Self> {
        let parameter = |&(Named(element), axes, unit_stride): &_| match axes {
            0 => ParameterType::Scalar(element),
            _ => ParameterType::Array {
                element,
                axes,
                unit_stride,
            },
        };
        let parameters = Vec::from_iter(program.parameters.iter().map(parameter));
        let signature = Signature {
            parameters: parameters.clone(),
            grouped: false,
        };
        let mut reader = Reader {
            lowering: Lowering(Builder::new(&program.name, signature)),
            values: HashMap::new(),
            variables: HashMap::new(),
        };
        let body = reader.block(&program.body)?;
        let arrays = |positions: &[usize]| positions.iter().map(|&at| reader.array(at)).collect();
        let lifted = ir::Lifted {
            parallel: program.parallel.map(Label),
            independent: program
                .independent
                .iter()
                .map(|it| (Label(it.0), arrays(&it.1)))
                .collect(),
            reordered: program.reordered.into_iter().map(Label).collect(),
            turns: program
                .turns
                .iter()
                .map(|&(label, turns)| (Label(label), turns))
                .collect(),
            flat: arrays(&program.flat),
        };
        let mut written = reader.lowering.0.program;
        (written.body, written.lifted) = (body, Some(lifted));
        let optimise = move || {
            let mut program = (*ir::Kernel::new(written.clone())?).clone();
            passes::optimise(&mut program);
            ir::Kernel::new(program)
        };
        let kernel = py.detach(|| on_large_stack(optimise));
        let kernel = kernel.map_err(|invalid| PyValueError::new_err(invalid.to_string()))?;
        let words = [program.state_words, program.partial_words];
        let lifted = Lifted::new(&kernel, words, program.arena_bytes, program.least_turns);
        let lifted = lifted.map_err(|why| errors::exception("CompileError", why))?;
        Ok(Self { lifted, parameters })
    }
}

struct Reader {
    lowering: Lowering,
    values: HashMap<u32, (Parts, ElementType)>,
    variables: HashMap<u32, (Vec<VariableId>, ElementType)>,
}

impl Reader {
    fn b(&mut self) -> &mut Builder {
        &mut self.lowering.0
    }

    /// That of the parameter at `position`.
    fn array(&self, position: usize) -> ArrayId {
        let earlier = self
            .lowering
            .0
            .program
            .signature
            .parameters
            .iter()
            .take(position);
        ArrayId(
            earlier
                .filter(|it| matches!(it, ParameterType::Array { .. }))
                .count() as u32,
        )
    }

    fn value(&self, id: u32) -> PyResult<(Parts, ElementType)> {
        let found = self.values.get(&id).copied();
        found.ok_or_else(|| unknown("value", &id.to_string()))
    }

    fn variable(&self, id: u32) -> PyResult<(Vec<VariableId>, ElementType)> {
        let found = self.variables.get(&id).cloned();
        found.ok_or_else(|| unknown("variable", &id.to_string()))
    }

    fn real(&self, id: u32) -> PyResult<ir::ValueId> {
        Ok(self.value(id)?.0[0])
    }

    fn unsigned(&mut self, id: u32) -> PyResult<ir::ValueId> {
        let value = self.real(id)?;
        Ok(self.b().define(Type::U64, Operation::Cast(value)))
    }

    fn parts(
        &mut self,
        element: ElementType,
        mut part: impl FnMut(&mut Builder, usize) -> ir::ValueId,
    ) -> (Parts, ElementType) {
        let first = part(self.b(), 0);
        let second = if element.is_complex() {
            part(self.b(), 1)
        } else {
            first
        };
        ([first, second], element)
    }

    /// The places of an element's parts, and its type.
    fn places(
        &mut self,
        position: usize,
        indices: Vec<u32>,
    ) -> PyResult<(Vec<Place>, ElementType)> {
        let indices: Vec<_> = indices
            .into_iter()
            .map(|id| self.unsigned(id))
            .collect::<PyResult<_>>()?;
        let array = self.array(position);
        let element = self.b().program.arrays[array.index()].element;
        let place = |part| Place {
            proven: (1 << indices.len()) - 1,
            ..self.b().place(array, &indices, part)
        };
        Ok(((0..element.parts() as u8).map(place).collect(), element))
    }

    fn block(&mut self, instructions: &Any<'_>) -> PyResult<Vec<Statement>> {
        let outer = std::mem::take(&mut self.b().program.body);
        for instruction in instructions.try_iter()? {
            self.statement(&instruction?)?;
        }
        Ok(std::mem::replace(&mut self.b().program.body, outer))
    }

    fn statement(&mut self, instruction: &Any<'_>) -> PyResult<()> {
        let (tag, fields) = tagged(instruction)?;
        match &*tag {
            "let" => {
                let (id, operation): (u32, Any) = fields.extract()?;
                let value = self.operation(&operation)?;
                self.values.insert(id, value);
            }
            "store" => {
                let (array, indices, value) = fields.extract()?;
                for (place, part) in self
                    .places(array, indices)?
                    .0
                    .into_iter()
                    .zip(self.value(value)?.0)
                {
                    self.b().push(Statement::Store(place, part));
                }
            }
            "declare" => {
                let (id, first) = fields.extract()?;
                let (parts, element) = self.value(first)?;
                let variables = parts[..element.parts()]
                    .iter()
                    .map(|&part| self.b().declare(part));
                let variables = variables.collect();
                self.variables.insert(id, (variables, element));
            }
            "set" => {
                let (id, value) = fields.extract()?;
                for (variable, part) in self.variable(id)?.0.into_iter().zip(self.value(value)?.0) {
                    self.b().set(variable, part);
                }
            }
            "if" => {
                let (condition, then, otherwise): (u32, Any, Any) = fields.extract()?;
                let statement = Statement::If {
                    condition: self.real(condition)?,
                    then: self.block(&then)?,
                    otherwise: self.block(&otherwise)?,
                };
                self.b().push(statement);
            }
            "block" | "loop" => {
                let (label, body): (u32, Any) = fields.extract()?;
                let make = if tag == "loop" {
                    Statement::Loop
                } else {
                    Statement::Block
                };
                let statement = make(Label(label), self.block(&body)?);
                self.b().push(statement);
            }
            "exit" => self.b().exit(Label(fields.get_item(0)?.extract()?)),
            "check" => {
                let (condition, site): (u32, u32) = fields.extract()?;
                let condition = self.real(condition)?;
                self.b().check(condition, &site.to_string());
            }
            "bound" => {
                let (index, length, site): (u32, u32, u32) = fields.extract()?;
                let (index, length) = (self.unsigned(index)?, self.unsigned(length)?);
                self.b().bound(index, length, &site.to_string());
            }
            _ => return Err(unknown("instruction", &tag)),
        }
        Ok(())
    }

    fn operation(&mut self, operation: &Any<'_>) -> PyResult<(Parts, ElementType)> {
        let (tag, fields) = tagged(operation)?;
        Ok(match &*tag {
            "constant" => {
                let (Named(element), bits): (_, [u64; 2]) = fields.extract()?;
                self.parts(element, |b, part| b.constant(element.part(), bits[part]))
            }
            "parameter" => {
                let (Named(element), position) = fields.extract()?;
                self.parts(element, |b, part| b.parameter(position, part as u8))
            }
            "length" => {
                let (array, axis) = fields.extract()?;
                let array = self.array(array);
                let length = self.b().length(array, axis);
                (
                    [self.b().define(Type::I64, Operation::Cast(length)); 2],
                    ElementType::I64,
                )
            }
            "get" => {
                let (variables, element) = self.variable(fields.get_item(0)?.extract()?)?;
                self.parts(element, |b, part| b.get(variables[part]))
            }
            "load" => {
                let (array, indices) = fields.extract()?;
                let (places, element) = self.places(array, indices)?;
                self.parts(element, |b, part| b.load_from(places[part].clone()))
            }
            "apply" => {
                let (name, Named(element), ids): (String, _, Vec<u32>) = fields.extract()?;
                let op = Op::named(&name).ok_or_else(|| unknown("operation", &name))?;
                let [a, b, c] = [0, 1, 2].map(|at| self.value(ids[at.min(ids.len() - 1)]));
                self.lowering.apply(op, element, [a?.0, b?.0, c?.0])
            }
            "cast" => {
                let (Named(to), id) = fields.extract()?;
                let (parts, from) = self.value(id)?;
                (self.lowering.convert(parts, from, to), to)
            }
            "part" => {
                let (part, id): (usize, u32) = fields.extract()?;
                let (parts, element) = self.value(id)?;
                ([parts[part]; 2], element.real())
            }
            "complex" => {
                let (Named(element), real, imaginary) = fields.extract()?;
                ([self.real(real)?, self.real(imaginary)?], element)
            }
            _ => {
                let (Named(element), ids): (_, Vec<u32>) = fields.extract()?;
                let [a, b, c] = [0, 1, 2].map(|at| self.real(ids[at.min(ids.len() - 1)]));
                let operation =
                    plain(&tag, [a?, b?, c?]).ok_or_else(|| unknown("operation", &tag))?;
                ([self.b().define(element.part(), operation); 2], element)
            }
        })
    }
}

/// One of the IR's own operations on real numbers.
fn plain(name: &str, [a, b, c]: [ir::ValueId; 3]) -> Option<Operation> {
    let binary = match name {
        "truncate" => return Some(Operation::Cast(a)),
        "reinterpret" => return Some(Operation::Reinterpret(a)),
        "multiply_add" => return Some(Operation::MulAdd(a, b, c)),
        "floor_divide" => Binary::FloorDivide,
        "modulo" => Binary::Modulo,
        "from_end" => Binary::FromEnd,
        "shift_left" => Binary::ShiftLeft,
        "shift_right" => Binary::ShiftRight,
        _ => return Some(Operation::Maths(Maths::named(name)?, a, b)),
    };
    Some(Operation::Binary(binary, a, b))
}
