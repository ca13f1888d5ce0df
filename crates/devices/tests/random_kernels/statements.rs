//! Random kernels that end, and whose results do not depend on the order of their items.

use anabranch_kernel::Type::{self, *};
use anabranch_kernel::ir::Binary::*;
use anabranch_kernel::ir::Comparison::*;
use anabranch_kernel::ir::{ArrayId, Atomic, Builder, Id, Kernel, Label, Place, Space, Statement};
use anabranch_kernel::ir::{ValueId, VariableId};
use anabranch_kernel::launch::{Grid, SHUFFLE_WIDTH};
use anabranch_kernel::{ElementType, PartType, Signature};

use crate::data::Input;
use crate::random::{Random, TYPES};
use crate::shorthand::Shorthand;

/// The parameters start with this many scalars.
pub const SCALARS: usize = 2;
/// Read at any index.
const INPUTS: [ArrayId; 3] = [ArrayId(0), ArrayId(1), ArrayId(2)];
/// Each item has its own element of these.
const OUTPUTS: [ArrayId; 2] = [ArrayId(3), ArrayId(4)];
const ATOMIC_OUTPUT: ArrayId = ArrayId(5);
const DIGESTS: ArrayId = ArrayId(6);
/// All items add to this at any index.
const TOTALS: ArrayId = ArrayId(7);
/// All items store one value in this at any index.
const MARKS: ArrayId = ArrayId(8);

pub struct Case {
    pub kernel: Kernel,
    pub grid: Grid,
    pub inputs: Vec<Input>,
}

/// What a statement can refer to.
#[derive(Clone, Default)]
pub struct Scope {
    pub values: Vec<ValueId>,
    pub variables: Vec<VariableId>,
    /// Each with whether it may hold a barrier.
    labels: Vec<(Label, bool)>,
    /// Whether all items of a group get here together.
    together: bool,
    depth: u32,
}

pub struct Generator {
    pub b: Builder,
    pub random: Random,
    pub scope: Scope,
    /// The item's number in the launch.
    pub item: ValueId,
    /// Takes in the item's values, so that a wrong one shows.
    digest: VariableId,
    local: ArrayId,
    group_size: u64,
    /// Whether some indices go unchecked.
    wild: bool,
    statements_left: u32,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let (grid, group_size) = grid(&mut random);
        let inputs = inputs(
            &mut random,
            grid.global_size().iter().product::<u64>() as usize,
        );
        let signature = Signature {
            parameters: inputs.iter().map(Input::parameter).collect(),
            grouped: matches!(grid, Grid::Groups { .. }),
        };
        let together = signature.grouped;
        let mut b = Builder::new("a \"random\" kernel */", signature);
        let order = random.pick(&[[2, 1, 0], [2, 1, 0], [2, 0, 1], [0, 1, 2]]);
        let item = number(&mut b, Id::Global, Id::GlobalSize, order);
        let digest = b.declare(item);
        let mut g = Generator {
            local: b.array("local", element(&mut random), Space::Local(vec![2])),
            wild: random.one_in(4),
            // Short kernels are compiled differently.
            statements_left: random.pick(&[2, 16, 16]),
            scope: Scope {
                values: vec![item],
                variables: vec![b.declare(item)],
                together,
                ..Scope::default()
            },
            b,
            random,
            item,
            digest,
            group_size,
        };
        g.fill_local();
        while g.statements_left > 0 {
            g.statement();
        }
        g.observe_variables(0);
        let digest = g.b.get(digest);
        g.b.store(DIGESTS, &[item], digest);
        let kernel =
            g.b.finish()
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        Self {
            kernel,
            grid,
            inputs,
        }
    }
}

fn grid(random: &mut Random) -> (Grid, u64) {
    let dimensions = 3;
    if random.one_in(2) {
        let items = random.pick(&[[1, 1, 1], [931, 1, 1], [64, 2, 1], [37, 35, 1], [3, 2, 41]]);
        return (Grid::Items { dimensions, items }, 1);
    }
    let groups = random.pick(&[[1, 1, 1], [3, 1, 1], [2, 2, 2]]);
    let size = random.pick(&[[21, 1, 1], [64, 1, 1], [16, 2, 1], [4, 4, 2], [19, 3, 1]]);
    (
        Grid::Groups {
            dimensions,
            groups,
            size,
        },
        size.iter().product(),
    )
}

fn element(random: &mut Random) -> ElementType {
    let real = ElementType::from(random.pick(&TYPES));
    match real.part().is_float() && random.one_in(3) {
        true => real.promote(ElementType::Complex32),
        false => real,
    }
}

fn inputs(random: &mut Random, items: usize) -> Vec<Input> {
    let mut inputs: Vec<_> = (0..SCALARS)
        .map(|_| Input::Scalar(random.pick(&TYPES)))
        .collect();
    for array in (0..=MARKS.0).map(ArrayId) {
        let element = match array {
            ATOMIC_OUTPUT => random.pick(&[I32, U32, I64, U64, F32, F64]).into(),
            TOTALS => random.pick(&[I32, U64]).into(),
            DIGESTS => U64.into(),
            _ => element(random),
        };
        let mut shape = vec![items];
        if INPUTS.contains(&array) || array >= TOTALS {
            shape = (0..random.pick(&[0, 0, 1, 3]))
                .map(|_| 1 + random.below(3))
                .collect();
            shape.push(1 + random.below(items + 40));
        }
        let step = random.pick(&[1, 1, 1, 1, 2, -1]);
        inputs.push(Input::Array {
            element,
            shape,
            step,
        });
    }
    inputs
}

/// Numbers the items, with the last dimension of `order` varying fastest.
fn number(b: &mut Builder, id: Id, size: Id, order: [u8; 3]) -> ValueId {
    order.into_iter().fold(b.u64(0), |outer, dimension| {
        let (id, size) = (b.id(id, dimension), b.id(size, dimension));
        let scaled = b.binary(Multiply, outer, size);
        b.binary(Add, scaled, id)
    })
}

impl Generator {
    fn statement(&mut self) {
        self.statements_left = self.statements_left.saturating_sub(1);
        let ty = self.random.pick(&TYPES);
        let nests = self.scope.depth < 4 && self.statements_left > 0;
        match self.random.below(20) {
            0..=2 if nests => self.branch(),
            3..=5 if nests => self.labelled(),
            6..=8 if !self.scope.labels.is_empty() => self.leave(),
            6 | 9 | 10 if self.scope.together => self.exchange(ty),
            0 | 11 => {
                let (ty, uniform) = (self.random.pick(&[ty, U64]), self.random.one_in(2));
                let first = self.value(ty, uniform, 1);
                self.scope.variables.push(self.b.declare(first));
            }
            1 | 12 | 13 => {
                let variable = self.random.pick(&self.scope.variables);
                let (uniform, depth) = (self.random.one_in(2), self.random.below(3) as u32);
                let value = self.value(self.b.program.variables[variable.index()], uniform, depth);
                self.b.set(variable, value);
            }
            14 | 15 => self.load_and_store(),
            16 => self.atomic(),
            17 => self.scatter(),
            18 if self.wild => {
                let (near, unlucky) = (self.near_item(), self.b.u64(50));
                let holds = self.b.compare(NotEqual, near, unlucky);
                self.b.check(holds, "unlucky");
            }
            _ => {
                let value = self.value(ty, false, 3);
                self.observe(value);
            }
        }
    }

    fn observe(&mut self, value: ValueId) {
        self.scope.values.push(value);
        let (bits, old, five) = (self.bits_of(value), self.b.get(self.digest), self.b.u64(5));
        let shifted = self.b.binary(ShiftLeft, old, five);
        let mixed = self.b.binary(Add, old, shifted);
        let new = self.b.binary(Add, mixed, bits);
        self.b.set(self.digest, new);
    }

    /// Leaves some out, since a variable that is not read again is compiled differently.
    fn observe_variables(&mut self, from: usize) {
        for variable in self.scope.variables.clone().split_off(from) {
            if !self.random.one_in(3) {
                let value = self.b.get(variable);
                self.observe(value);
            }
        }
    }

    fn nested(&mut self, together: bool, write: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let (scope, body) = (self.scope.clone(), std::mem::take(&mut self.b.program.body));
        self.scope.together &= together;
        self.scope.depth += 1;
        write(self);
        self.scope = scope;
        std::mem::replace(&mut self.b.program.body, body)
    }

    fn statements(&mut self, most: usize) {
        let outer = self.scope.variables.len();
        for _ in 0..self.random.below(most + 1) {
            self.statement();
        }
        self.observe_variables(outer);
    }

    fn when(&mut self, condition: ValueId, write: impl FnOnce(&mut Self)) {
        let (then, otherwise) = (self.nested(false, write), Vec::new());
        self.b.push(Statement::If {
            condition,
            then,
            otherwise,
        });
    }

    fn branch(&mut self) {
        let uniform = self.random.one_in(3);
        let condition = self.value(Bool, uniform, 2);
        let [then, otherwise] = [4, 2].map(|most| self.nested(uniform, |g| g.statements(most)));
        self.b.push(Statement::If {
            condition,
            then,
            otherwise,
        });
    }

    fn labelled(&mut self) {
        let (label, uniform) = (self.b.new_label(), self.random.one_in(2));
        let body = |g: &mut Self| {
            g.scope.labels.push((label, g.scope.together));
            g.statements(6);
        };
        if self.random.one_in(3) {
            let body = self.nested(uniform, body);
            return self.b.push(Statement::Block(label, body));
        }
        let (any, three) = (self.value(U64, uniform, 1), self.b.u64(3));
        let rounds = self.b.binary(And, any, three);
        let counter = self.b.declare(three);
        let body = self.nested(uniform, |g| {
            let (now, one) = (g.b.get(counter), g.b.u64(1));
            let (four, done) = (g.b.u64(4), g.b.compare(Less, now, rounds));
            let wrapped = g.b.compare(Less, four, now);
            let done = g.b.binary(Or, done, wrapped);
            g.b.when(done, |b| b.exit(label));
            g.scope.values.push(now);
            body(g);
            let next = g.b.binary(Subtract, now, one);
            g.b.set(counter, next);
        });
        self.b.push(Statement::Loop(label, body));
    }

    fn leave(&mut self) {
        let (label, holds_barriers) = self.random.pick(&self.scope.labels);
        if holds_barriers && !self.scope.together {
            return self.b.push(Statement::Fence);
        }
        let uniform = holds_barriers || self.random.one_in(4);
        let condition = self.value(Bool, uniform, 2);
        let mut arms = [(); 2].map(|()| self.nested(uniform, |g| g.statements(1)));
        if self.random.one_in(2) {
            arms = Default::default();
        }
        arms[self.random.below(2)].push(Statement::Exit(label));
        let [then, otherwise] = arms;
        self.b.push(Statement::If {
            condition,
            then,
            otherwise,
        });
    }

    /// Passes a value to another item of the group.
    fn exchange(&mut self, ty: Type) {
        let (value, source) = (self.value(ty, false, 1), self.value(U64, false, 1));
        if self.group_size.is_multiple_of(SHUFFLE_WIDTH) && self.random.one_in(2) {
            let received = self.b.shuffle(value, source);
            return self.observe(received);
        }
        let shared = self
            .b
            .array("shared", ty, Space::Shared(vec![self.group_size as usize]));
        let own = number(&mut self.b, Id::Local, Id::LocalSize, [2, 1, 0]);
        self.b.store(shared, &[own], value);
        if ty.is_integer() && ty.size() >= 4 {
            self.b.barrier();
            let first = self.b.u64(0);
            self.b.atomic(
                self.random.pick(&[Atomic::Add, Atomic::Max]),
                shared,
                &[first],
                value,
            );
        }
        self.b.barrier();
        let received = self.load_anywhere(shared, vec![source]);
        self.b.barrier();
        self.observe(received);
    }

    fn place(&mut self, array: ArrayId, indices: &[ValueId]) -> (Place, Type) {
        let element = self.b.program.arrays[array.index()].element;
        let part = self.random.below(element.parts()) as u8;
        (self.b.place(array, indices, part), element.part())
    }

    fn fill_local(&mut self) {
        let element = self.b.program.arrays[self.local.index()].element;
        for (index, part) in (0..2).flat_map(|i| (0..element.parts()).map(move |p| (i, p as u8))) {
            let (index, value) = (self.b.u64(index), self.convert(self.item, element.part()));
            let place = self.b.place(self.local, &[index], part);
            self.b.push(Statement::Store(place, value));
        }
    }

    fn load_and_store(&mut self) {
        let array = self.random.pick(&[OUTPUTS[0], OUTPUTS[1], self.local]);
        let place = |g: &mut Self| {
            let mut index = g.item;
            if array == g.local {
                let uniform = g.random.one_in(2);
                let (any, last) = (g.value(U64, uniform, 0), g.b.u64(1 + u64::from(g.wild)));
                index = g.b.binary(And, any, last);
            }
            g.place(array, &[index])
        };
        let ((from, ty), (to, _)) = (place(self), place(self));
        let old = self.b.load_from(from);
        self.observe(old);
        let new = self.value(ty, false, 2);
        self.b.push(Statement::Store(to, new));
    }

    fn atomic(&mut self) {
        let ty = self.b.program.arrays[ATOMIC_OUTPUT.index()].element.part();
        let (operand, now) = (
            self.value(ty, false, 1),
            self.b.load(ATOMIC_OUTPUT, &[self.item]),
        );
        // Which NaN an operation gives is not defined, so none is expected.
        let zero = self.b.constant(ty, 0);
        let swap = Atomic::CompareExchange(self.b.binary(Max, now, zero));
        let atomic = self.random.pick(&[
            Atomic::Add,
            Atomic::Min,
            Atomic::Max,
            Atomic::Exchange,
            swap,
        ]);
        let old = self.b.atomic(atomic, ATOMIC_OUTPUT, &[self.item], operand);
        self.observe(old);
    }

    fn scatter(&mut self) {
        let array = self.random.pick(&[TOTALS, MARKS]);
        let indices = self.indices(array);
        self.access(array, indices, |g, place, ty| {
            if array == MARKS {
                let mark = g.b.constant(ty, 1);
                return g.b.push(Statement::Store(place, mark));
            }
            let operand = g.value(ty, false, 0);
            g.b.atomic(Atomic::Add, array, &place.indices, operand);
        });
    }

    pub fn load_input(&mut self) -> ValueId {
        let array = self.random.pick(&INPUTS);
        let indices = self.indices(array);
        self.load_anywhere(array, indices)
    }

    fn load_anywhere(&mut self, array: ArrayId, indices: Vec<ValueId>) -> ValueId {
        let zero = self
            .b
            .constant(self.b.program.arrays[array.index()].element.part(), 0);
        let result = self.b.declare(zero);
        self.access(array, indices, |g, place, _| {
            let value = g.b.load_from(place);
            g.b.set(result, value);
        });
        self.b.get(result)
    }

    fn indices(&mut self, array: ArrayId) -> Vec<ValueId> {
        let parameter = self.b.program.signature.parameters[SCALARS + array.index()];
        let anabranch_kernel::ParameterType::Array { axes, .. } = parameter else {
            unreachable!("arrays follow the scalars");
        };
        let index = |axis| match (self.random.below(6), axis + 1 == axes) {
            (0, _) => {
                let any = self.random.pick(&self.scope.values);
                self.b.cast(any, U64)
            }
            (1, _) | (_, false) => self.b.u64(self.random.pick(&[0, 0, 0, 1])),
            _ => self.near_item(),
        };
        (0..axes).map(index).collect()
    }

    /// Keeps the indices in range, by a test or a remainder, unless the kernel is wild.
    fn access(
        &mut self,
        array: ArrayId,
        mut indices: Vec<ValueId>,
        write: impl FnOnce(&mut Self, Place, Type),
    ) {
        let mut inside = self.b.constant(Bool, 1);
        for (axis, index) in indices.iter_mut().enumerate() {
            let length = self.b.length(array, axis as u8);
            match self.random.below(8) {
                0 if self.wild => {}
                1 | 2 => *index = self.b.binary(Remainder, *index, length),
                _ => {
                    let below = self.b.compare(Less, *index, length);
                    inside = self.b.binary(And, inside, below);
                }
            }
        }
        let (place, ty) = self.place(array, &indices);
        self.when(inside, |g| write(g, place, ty));
    }
}
