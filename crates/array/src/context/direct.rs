//! Runs a small element-wise statement at once, with the kernel that a record of it alone would get.
#![allow(unsafe_code)]

use anabranch_base::ElementType;
use anabranch_devices::tiered::Tiered;
use smallvec::SmallVec;

use super::elementwise::spread;
use super::simple::{self, Run};
use super::{Argument, Context};
use crate::buffer::View;
use crate::formula::{Formula, Kernel, Step, Term};
use crate::layout::{Layout, collapse, short};
use crate::op::Op;
use crate::run::call::call;
use crate::run::launch::{Access, Walk, kernel_axes};

/// What a kernel needs to know of an operand.
#[derive(Clone, Copy)]
enum Kind {
    Number(ElementType),
    Array(ElementType, Step),
    /// It is the target too.
    Target,
}

impl Kind {
    #[inline]
    fn byte(self) -> u64 {
        match self {
            Self::Number(element) => element as u64,
            Self::Array(element, step) => element as u64 | (1 + step as u64) << 4,
            Self::Target => u8::MAX.into(),
        }
    }
}

/// The stride with which the items of `shape` go through `layout` in row-major order, if there is one.
#[inline]
fn stride_along(layout: &Layout, shape: &[usize]) -> Option<isize> {
    match (&layout.shape[..], shape) {
        ([1], _) | ([], _) => Some(0),
        ([_], [_]) => Some(layout.strides[0]),
        _ => (layout.has_shape(shape) && layout.is_row_major())
            .then(|| layout.element.size() as isize),
    }
}

#[inline]
fn run_of(view: &View, shape: &[usize]) -> Option<Run> {
    let (element, stride) = (view.layout.element, stride_along(&view.layout, shape)?);
    Some(Run {
        element,
        first: view.address(),
        stride,
    })
}

impl Context {
    /// The views are ready, and one that overlaps the target, which has `count` elements, is the same.
    #[inline]
    pub(super) fn map_now(
        &mut self,
        op: Op,
        element: ElementType,
        arguments: &[Argument],
        target: &View,
        count: usize,
    ) {
        let Some(to) = run_of(target, &target.layout.shape) else {
            return self.map_box(op, element, arguments, target);
        };
        let (mut runs, mut numbers) = ([to; 3], [[0_u64; 2]; 3]);
        for ((argument, run), room) in arguments.iter().zip(&mut runs).zip(&mut numbers) {
            *run = match *argument {
                Argument::Number(number) => {
                    let first = room.as_mut_ptr().cast();
                    // SAFETY: any number fits.
                    unsafe { number.write(first) };
                    Run {
                        element: number.element,
                        first,
                        stride: 0,
                    }
                }
                Argument::View(view) => match run_of(view, &target.layout.shape) {
                    Some(run) => run,
                    None => return self.map_box(op, element, arguments, target),
                },
            };
        }
        let runs = &runs[..arguments.len()];
        // SAFETY: each run has `count` elements that are ready, and only their context writes them.
        if !unsafe { simple::run(op, element, count, to, runs) } {
            self.map_runs(op, element, arguments.iter().zip(runs), to, count);
        }
    }

    fn map_runs<'a>(
        &mut self,
        op: Op,
        element: ElementType,
        operands: impl Iterator<Item = (&'a Argument<'a>, &'a Run)> + Clone,
        to: Run,
        count: usize,
    ) {
        let (mut words, mut end) = ([0; Tiered::GRID_WORDS + 12], Tiered::GRID_WORDS);
        let mut array = |run: &Run| {
            let stride = run.stride >> run.element.size().ilog2();
            words[end..][..3].copy_from_slice(&[
                run.first.expose_provenance() as u64,
                count as u64,
                stride as u64,
            ]);
            end += 3;
            Kind::Array(run.element, Step::of(run.element, count, run.stride))
        };
        let (mut kinds, mut total) = ([array(&to); 4], 1);
        for (argument, run) in operands.clone() {
            kinds[total] = match argument {
                Argument::Number(number) => Kind::Number(number.element),
                _ if *run == to => Kind::Target,
                _ => array(run),
            };
            total += 1;
        }
        for (argument, _) in operands {
            if let Argument::Number(number) = argument {
                words[end..][..2].copy_from_slice(&number.bits);
                end += 2;
            }
        }
        let kernel = self.kernel(op, element, 1, &kinds[..total], count);
        // SAFETY: the words follow the formula's parameters, and the runs are as in `map_now`.
        unsafe { kernel.code().run([count, 1, 1], &mut words[..end]) }
    }

    #[inline(never)]
    fn map_box(&mut self, op: Op, element: ElementType, arguments: &[Argument], target: &View) {
        let mut shape = short(&target.layout.shape);
        let access =
            |view: &View, layout| (view.address().expose_provenance(), Access::of(0, layout));
        let (mut arrays, mut is_target) = (SmallVec::<[_; 4]>::new(), [false; 3]);
        arrays.push(access(target, target.layout.clone()));
        for (argument, is_target) in arguments.iter().zip(&mut is_target) {
            if let Some((view, layout)) = argument.view().map(|view| (view, spread(view, &shape))) {
                *is_target = view.shares_with(target) && layout.is_same(&target.layout);
                if !*is_target {
                    arrays.push(access(view, layout));
                }
            }
        }
        if !target.layout.is_in_order() {
            let order = target.layout.order();
            shape = order.iter().map(|&axis| shape[axis]).collect();
            for (_, array) in &mut arrays {
                array.strides = order.iter().map(|&axis| array.strides[axis]).collect();
            }
        }
        collapse(&mut shape, &mut arrays, |array| &mut array.1.strides);

        let walk = Walk::of(&shape, arrays.iter().map(|it| &it.1));
        let mut described = arrays
            .iter()
            .map(|(_, it)| Kind::Array(it.element, it.step(&shape, walk)));
        let mut kinds = [described.next().expect("it is the target"); 4];
        for ((argument, is_target), kind) in arguments.iter().zip(is_target).zip(&mut kinds[1..]) {
            *kind = match argument {
                Argument::Number(number) => Kind::Number(number.element),
                _ if is_target => Kind::Target,
                _ => described.next().expect("each other view has one"),
            };
        }
        let kernel = self.kernel(
            op,
            element,
            kernel_axes(&shape),
            &kinds[..=arguments.len()],
            target.layout.size(),
        );
        let numbers = arguments.iter().filter_map(|argument| match argument {
            Argument::Number(number) => Some(number.bits),
            Argument::View(_) => None,
        });
        // SAFETY: the formula was made from arrays like these, and only their context writes them.
        unsafe {
            call(
                kernel,
                (&shape, walk),
                1,
                arrays.iter().map(|it| (it.0, &it.1)),
                numbers,
            )
        }
    }

    /// For a run on `items`. The first of `kinds` is the target's.
    #[inline]
    fn kernel(
        &mut self,
        op: Op,
        element: ElementType,
        axes: usize,
        kinds: &[Kind],
        items: usize,
    ) -> &Kernel {
        let head = (op as u64) << 16 | (element as u64) << 8 | axes as u64;
        let key = kinds
            .iter()
            .fold(1 << 24 | head, |key, kind| key << 8 | kind.byte());
        let kernel = (self.direct.entry(key))
            .or_insert_with(|| self.kernels.get(&formula(op, element, axes, kinds)));
        let folder = || Some(self.host.runtime().ok()?.cache_folder()?.into());
        self.tuning.compile.attend(kernel, items, folder);
        kernel
    }
}

#[cold]
fn formula(op: Op, element: ElementType, axes: usize, kinds: &[Kind]) -> Formula {
    let mut formula = Formula {
        axes,
        ..Formula::default()
    };
    let push = |formula: &mut Formula, term: Term, from: ElementType, to: ElementType| {
        formula.terms.push(term);
        let last = formula.terms.len() as u16 - 1;
        formula
            .terms
            .extend((from != to).then_some(Term::Cast(to, last)));
        formula.terms.len() as u16 - 1
    };
    let mut operands = [0; 3];
    for (position, &kind) in kinds.iter().enumerate() {
        let (term, from) = match kind {
            Kind::Target => (Term::Load(0), formula.arrays[0].0),
            Kind::Array(element, step) => {
                formula.arrays.push((element, step));
                (Term::Load(formula.arrays.len() as u16 - 1), element)
            }
            Kind::Number(element) => {
                formula.numbers.push(element);
                (Term::Number(formula.numbers.len() as u16 - 1), element)
            }
        };
        if let Some(position) = position.checked_sub(1) {
            operands[position] = push(&mut formula, term, from, op.operand(position, element));
        }
    }
    let to = formula.arrays[0].0;
    let result = push(
        &mut formula,
        Term::Apply(op, element, operands),
        op.result(element),
        to,
    );
    formula.stores.push((0, result));
    formula
}
