//! Writes a program one statement at a time.

use super::{
    Array, ArrayId, Atomic, Binary, Comparison, Id, Invalid, Kernel, Label, Operation, Place,
    Program, Site, SiteId, SiteKind, Space, Statement, ValueId, VariableId, walk,
};
use crate::{Constant, ElementType, Line, ParameterType, PartType, Signature, Type};

/// Appends statements to a program. It checks nothing until [`finish`](Self::finish).
///
/// ```
/// use anabranch_kernel::ir::{ArrayId, Builder, Id};
/// use anabranch_kernel::{ParameterType, Signature, Type};
///
/// let element = Type::U64.into();
/// let parameters = vec![ParameterType::Array { element, axes: 1, unit_stride: Some(0) }];
/// let mut b = Builder::new("iota", Signature { parameters, grouped: false });
/// let i = b.id(Id::Global, 0);
/// b.store(ArrayId(0), &[i], i);
/// assert!(b.finish()?.writes(ArrayId(0)));
/// # Ok::<(), anabranch_kernel::ir::Invalid>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    /// The tables so far. Its `body` is the block being written.
    pub program: Program,
    /// The line of the sites to come.
    pub line: Line,
    labels: u32,
}

impl Builder {
    /// Starts a program whose parameters are named `p0`, `p1` and so on.
    pub fn new(name: &str, signature: Signature) -> Self {
        let names = (0..signature.parameters.len()).map(|p| format!("p{p}"));
        Self::with_names(name, signature, names.collect())
    }

    /// Starts a program with a name for each parameter.
    pub fn with_names(name: &str, signature: Signature, parameter_names: Vec<String>) -> Self {
        let arrays = (signature
            .parameters
            .iter()
            .zip(&parameter_names)
            .enumerate())
        .filter_map(|(position, (parameter, name))| match *parameter {
            ParameterType::Scalar(_) => None,
            ParameterType::Array { element, .. } => Some(Array {
                name: name.clone(),
                element,
                space: Space::Parameter(position),
                is_uniform: false,
            }),
        })
        .collect();
        Self {
            program: Program {
                name: name.to_owned(),
                signature,
                parameter_names,
                arrays,
                values: Vec::new(),
                variables: Vec::new(),
                sites: Vec::new(),
                whole_runs: true,
                assumptions: Default::default(),
                lifted: None,
                body: Vec::new(),
            },
            line: Line {
                file: name.into(),
                line: 1,
            },
            labels: 0,
        }
    }

    /// Goes on with `program`, whose labels stay its own.
    pub fn resume(program: Program) -> Self {
        let mut labels = 0;
        walk(&program.body, &mut |statement| {
            if let Statement::Block(label, _) | Statement::Loop(label, _) = statement {
                labels = labels.max(label.0 + 1);
            }
        });
        let file = program.name[..].into();
        let line = program
            .sites
            .first()
            .map_or(Line { file, line: 1 }, |site| site.line.clone());
        Self {
            program,
            line,
            labels,
        }
    }

    /// Passes each statement of `block` to `write`, after those inside it, and gives what that has
    /// written in their place.
    pub fn rewrite(
        &mut self,
        block: Vec<Statement>,
        write: &mut impl FnMut(&mut Self, Statement),
    ) -> Vec<Statement> {
        let outer = std::mem::take(&mut self.program.body);
        for mut statement in block {
            for inner in statement.blocks_mut() {
                *inner = self.rewrite(std::mem::take(inner), write);
            }
            write(self, statement);
        }
        std::mem::replace(&mut self.program.body, outer)
    }

    /// Validates the program as it stands, with no passes.
    pub fn finish(self) -> Result<Kernel, Invalid> {
        Kernel::new(self.program)
    }

    /// Appends a statement to the block being written.
    pub fn push(&mut self, statement: Statement) {
        self.program.body.push(statement);
    }

    /// The type of a value.
    pub fn type_of(&self, value: ValueId) -> Type {
        self.program.values[value.index()]
    }

    /// A value that no statement defines yet.
    pub fn new_value(&mut self, ty: Type) -> ValueId {
        self.program.values.push(ty);
        ValueId(self.program.values.len() as u32 - 1)
    }

    /// A label that nothing has yet.
    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// A site on the current line.
    pub fn new_site(&mut self, kind: SiteKind) -> SiteId {
        let line = self.line.clone();
        self.program.sites.push(Site { line, kind });
        SiteId(self.program.sites.len() as u32 - 1)
    }

    /// Adds a shared or local array.
    pub fn array(&mut self, name: &str, element: impl Into<ElementType>, space: Space) -> ArrayId {
        self.program.arrays.push(Array {
            name: name.to_owned(),
            element: element.into(),
            space,
            is_uniform: false,
        });
        ArrayId(self.program.arrays.len() as u32 - 1)
    }

    /// Defines a value by any operation.
    pub fn define(&mut self, ty: Type, operation: Operation) -> ValueId {
        let value = self.new_value(ty);
        self.push(Statement::Let(value, operation));
        value
    }

    /// The constant with these low bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> ValueId {
        self.define(ty, Operation::Constant(Constant::new(ty, bits)))
    }

    /// A `U64` constant.
    pub fn u64(&mut self, value: u64) -> ValueId {
        self.constant(Type::U64, value)
    }

    /// One part of a scalar parameter.
    pub fn parameter(&mut self, position: usize, part: u8) -> ValueId {
        let (ParameterType::Scalar(element) | ParameterType::Array { element, .. }) =
            self.program.signature.parameters[position];
        self.define(element.part(), Operation::Parameter { position, part })
    }

    /// An id or a size of the launch.
    pub fn id(&mut self, id: Id, dimension: u8) -> ValueId {
        self.define(Type::U64, Operation::Id(id, dimension))
    }

    /// This item's number in its group, with dimension 0 varying fastest.
    pub fn item_in_group(&mut self) -> ValueId {
        let mut item = self.id(Id::Local, 2);
        for dimension in [1, 0] {
            let size = self.id(Id::LocalSize, dimension);
            let id = self.id(Id::Local, dimension);
            let scaled = self.binary(Binary::Multiply, item, size);
            item = self.binary(Binary::Add, scaled, id);
        }
        item
    }

    /// The length of an axis.
    pub fn length(&mut self, array: ArrayId, axis: u8) -> ValueId {
        self.define(Type::U64, Operation::Length(array, axis))
    }

    /// An operation on two values.
    pub fn binary(&mut self, operation: Binary, a: ValueId, b: ValueId) -> ValueId {
        self.define(self.type_of(a), Operation::Binary(operation, a, b))
    }

    /// A comparison of two values.
    pub fn compare(&mut self, comparison: Comparison, a: ValueId, b: ValueId) -> ValueId {
        self.define(Type::Bool, Operation::Compare(comparison, a, b))
    }

    /// `if condition { then } else { otherwise }`.
    pub fn select(&mut self, condition: ValueId, then: ValueId, otherwise: ValueId) -> ValueId {
        self.define(
            self.type_of(then),
            Operation::Select(condition, then, otherwise),
        )
    }

    /// Starts a variable.
    pub fn declare(&mut self, first: ValueId) -> VariableId {
        let variable = VariableId(self.program.variables.len() as u32);
        self.program.variables.push(self.type_of(first));
        self.push(Statement::Declare(variable, first));
        variable
    }

    /// What a variable holds now.
    pub fn get(&mut self, variable: VariableId) -> ValueId {
        let ty = self.program.variables[variable.index()];
        self.define(ty, Operation::Get(variable))
    }

    /// Gives a variable another value.
    pub fn set(&mut self, variable: VariableId, value: ValueId) {
        self.push(Statement::Set(variable, value));
    }

    /// One part of an element, with a site of its own.
    pub fn place(&mut self, array: ArrayId, indices: &[ValueId], part: u8) -> Place {
        Place {
            array,
            indices: indices.to_vec(),
            part,
            site: self.new_site(SiteKind::Access(array)),
            proven: 0,
        }
    }

    /// Loads from any place.
    pub fn load_from(&mut self, place: Place) -> ValueId {
        let value = self.new_value(self.program.arrays[place.array.index()].element.part());
        self.push(Statement::Load(value, place));
        value
    }

    /// Stores an element, or its real part.
    pub fn store(&mut self, array: ArrayId, indices: &[ValueId], value: ValueId) {
        let place = self.place(array, indices, 0);
        self.push(Statement::Store(place, value));
    }

    /// Combines `operand` into a place, and gives the old value.
    pub fn atomic_at(&mut self, operation: Atomic, place: Place, operand: ValueId) -> ValueId {
        let old = self.new_value(self.type_of(operand));
        self.push(Statement::Atomic {
            old,
            place,
            operation,
            operand,
        });
        old
    }

    /// Faults with `failure` unless `condition` is true.
    pub fn check(&mut self, condition: ValueId, failure: &str) {
        let site = self.new_site(SiteKind::Check(failure.to_owned()));
        self.push(Statement::Check(condition, site));
    }

    /// Faults unless `index < length`, as an index into the view called `name`.
    pub fn bound(&mut self, index: ValueId, length: ValueId, name: &str) {
        let site = self.new_site(SiteKind::Bound(name.to_owned()));
        self.push(Statement::Bound {
            index,
            length,
            site,
        });
    }

    /// Waits for the group.
    pub fn barrier(&mut self) {
        let site = self.new_site(SiteKind::Barrier);
        self.push(Statement::Barrier(site));
    }

    /// The `value` of the item in `lane`.
    pub fn shuffle(&mut self, value: ValueId, lane: ValueId) -> ValueId {
        let site = self.new_site(SiteKind::Barrier);
        let result = self.new_value(self.type_of(value));
        self.push(Statement::Shuffle {
            result,
            value,
            lane,
            site,
        });
        result
    }

    /// Leaves a block or a loop if `condition` is true.
    pub fn exit_if(&mut self, condition: ValueId, label: Label) {
        self.push(Statement::If {
            condition,
            then: vec![Statement::Exit(label)],
            otherwise: Vec::new(),
        });
    }

    /// Leaves a block or a loop.
    pub fn exit(&mut self, label: Label) {
        self.push(Statement::Exit(label));
    }
}
