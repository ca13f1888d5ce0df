//! Reductions. Each task fills a private partial result, and a second task, which updates the
//! target, merges it. Updates keep the order of submission, so rounding never depends on timing.

use std::sync::{Arc, Mutex, PoisonError};

use anabranch_engine::{self as engine, Fault, Mode, Name, Origin, TaskOptions};
use ndarray::ArrayViewMut;

use super::{Access, Binder, Merge, Pending};
use crate::sealed::Sealed;
use crate::{Array, Axes, Buffer, Data, Element, Handle, Operator};

/// The [`Access`] of a task that contributes to a value through the [`Operator`] `O`.
///
/// If the value has never been written, or was invalidated, the first contribution replaces it.
#[derive(Clone, Copy, Debug)]
#[must_use = "an access does nothing until a task declares it"]
pub struct Reduce<H, O>(pub(crate) H, pub(crate) O);

/// The contributing task's side. Dropping it, as the task ends, hands the result to the merge.
pub struct Partial<P, Recipe> {
    pub(crate) recipe: Recipe,
    pub(crate) value: Option<P>,
    handover: Arc<Mutex<Option<P>>>,
}

impl<P, Recipe> Drop for Partial<P, Recipe> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            *self.handover.lock().unwrap_or_else(PoisonError::into_inner) = Some(value);
        }
    }
}

impl Pending {
    /// For a variant that makes the task's contribution to `target` in its own way. If the task has
    /// none, the result goes nowhere.
    pub(crate) fn share_reduction<P: Send + 'static, Recipe>(
        &self,
        target: engine::Handle,
        recipe: Recipe,
    ) -> Partial<P, Recipe> {
        let merge = self.merges.iter().find(|merge| merge.target == target);
        let handover = merge.and_then(|merge| merge.handover.clone().downcast().ok());
        Partial {
            recipe,
            value: None,
            handover: handover.unwrap_or_default(),
        }
    }
}

impl Binder<'_> {
    /// `merge` gets the target, the partial result, and whether the target has no value yet.
    fn declare_reduction<H: Handle, P: Send + 'static, Recipe>(
        &mut self,
        (target, bytes): (H, usize),
        recipe: Recipe,
        merge: impl FnOnce(H::Mut<'_>, P, bool) + Send + 'static,
    ) -> Partial<P, Recipe> {
        self.core.reserve(bytes);
        let place = self.declare(target, Mode::Reduce, false);
        let handover = Arc::new(Mutex::new(None));
        let received = handover.clone();
        self.pending.merges.push(Merge {
            target: target.id(),
            handover: handover.clone(),
            submit: Box::new(move |core, task, location| {
                let mut options = TaskOptions::internal(Origin {
                    name: Name::Static("reduce"),
                    location,
                });
                options.add_after(task);
                options.set_rank(task.rank());
                options.hold_bytes(bytes);
                options.priority = i32::MAX;
                // With an invalid handle, the task itself has been refused.
                let Some(first) = core.is_unwritten(target.id()) else {
                    return;
                };
                let mode = if first { Mode::Write } else { Mode::Update };
                core.submit(
                    &[engine::Access::new(target.id(), mode)],
                    options,
                    move |_| {
                        let partial = received
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner)
                            .take();
                        // SAFETY: this is the body of the task that declares the target for writing.
                        let target = unsafe { H::open_mut(&place) }?;
                        merge(
                            target,
                            partial.expect("the contributing task has run"),
                            first,
                        );
                        Ok(())
                    },
                );
            }),
        });
        Partial {
            recipe,
            value: None,
            handover,
        }
    }
}

impl<H, O> Sealed for Reduce<H, O> {}

impl<T: Send + 'static, O: Operator<T>> Access for Reduce<Data<T>, O> {
    type View<'t> = &'t mut T;
    type Bound = Partial<T, O>;

    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
        let Self(target, operator) = self;
        let merge = {
            let operator = operator.clone();
            move |total: &mut T, part, first| match first {
                true => *total = part,
                false => operator.combine(total, part),
            }
        };
        binder.declare_reduction((target, size_of::<T>()), operator, merge)
    }

    unsafe fn open(partial: &mut Self::Bound) -> Result<&mut T, Fault> {
        Ok(partial.value.insert(partial.recipe.identity()))
    }
}

impl<E: Element, D: Axes, O: Operator<E>> Access for Reduce<Array<E, D>, O> {
    type View<'t> = ArrayViewMut<'t, E, D>;
    type Bound = Partial<Buffer<E, D>, (D, O)>;

    fn bind(self, binder: &mut Binder<'_>) -> Self::Bound {
        let Self(target, operator) = self;
        let recipe = (target.dim(), operator.clone());
        let merge = move |mut total: ArrayViewMut<E, D>, part: Buffer<E, D>, first| match first {
            true => total.assign(&part.view()),
            false => total.zip_mut_with(&part.view(), |total, &part| operator.combine(total, part)),
        };
        binder.declare_reduction((target, target.len() * size_of::<E>()), recipe, merge)
    }

    unsafe fn open(partial: &mut Self::Bound) -> Result<Self::View<'_>, Fault> {
        let (shape, operator) = &partial.recipe;
        let mut view = partial.value.insert(Buffer::allocate(*shape)?).view_mut();
        view.fill(operator.identity());
        Ok(view)
    }
}
