//! The oracle: a program run one step at a time, element by element.

use std::collections::BTreeSet;

use super::program::{LAZY, Place, ROOTS, SIDE, Seen, Step, Task, Use, apply, mix};

#[derive(Clone, Copy, Default)]
struct Element {
    value: u64,
    /// The task whose failure left it without a value.
    poison: Option<usize>,
    unwritten: bool,
}

#[derive(Clone)]
struct Machine {
    elements: Vec<Element>,
    /// For each task so far, the failure that left it without a result.
    causes: Vec<Option<usize>>,
    unreported: BTreeSet<usize>,
    seen: Vec<Seen>,
}

pub fn first_value(root: usize, row: usize, column: usize) -> u64 {
    ((root * SIDE + row) * SIDE + column) as u64
}

fn indices(place: &Place) -> Vec<usize> {
    let [rows, columns] = place.ranges();
    let row = |row| {
        columns
            .clone()
            .map(move |column| first_value(place.root, row, column) as usize)
    };
    rows.flat_map(row).collect()
}

fn whole(root: usize) -> Place {
    Place {
        root,
        cuts: Vec::new(),
        halo: 0,
    }
}

/// Returns the steps that have one right outcome, and what they show. Without `failures`, those
/// that would fail are left out. With them, commuting is, since its failures depend on timing.
pub fn run(steps: &[Step], failures: bool) -> (Vec<Step>, Vec<Seen>) {
    let values = 0..(ROOTS * SIDE * SIDE) as u64;
    let mut machine = Machine {
        elements: values
            .map(|value| Element {
                value,
                ..Element::default()
            })
            .collect(),
        causes: Vec::new(),
        unreported: BTreeSet::new(),
        seen: Vec::new(),
    };
    machine.step(&Step::Renew);
    let commutes = |task: &Task| task.uses.iter().any(|(mode, _)| *mode == Use::Commute);
    let last_looks = (0..ROOTS).map(|root| Step::Read(whole(root)));
    let mut kept: Vec<_> = steps.iter().cloned().chain(last_looks).collect();
    kept.retain(|step| {
        let mut next = machine.clone();
        let fits = next.step(step).is_some()
            && match failures {
                true => !matches!(step, Step::Task(task) if commutes(task)),
                false => next.unreported.is_empty(),
            };
        if fits {
            machine = next;
        }
        fits
    });
    (machine.seen).extend(
        machine
            .unreported
            .first()
            .map(|&task| Seen::FailureOf(task)),
    );
    (kept, machine.seen)
}

impl Machine {
    fn at(&self, place: &Place) -> Vec<Element> {
        indices(place)
            .into_iter()
            .map(|i| self.elements[i])
            .collect()
    }

    /// `None` for a step that this model does not cover.
    fn step(&mut self, step: &Step) -> Option<()> {
        match step {
            Step::Task(task) => self.task(task)?,
            Step::Read(place) => {
                let elements = self.at(place);
                let seen = if elements.iter().any(|element| element.unwritten) {
                    Seen::Unwritten
                } else if let Some(cause) = elements.iter().filter_map(|e| e.poison).min() {
                    self.unreported
                        .retain(|&known| elements.iter().all(|e| e.poison != Some(known)));
                    Seen::FailureOf(cause)
                } else {
                    Seen::Values(elements.iter().map(|element| element.value).collect())
                };
                self.seen.push(seen);
            }
            Step::Invalidate(place) => {
                (indices(place).into_iter()).for_each(|i| self.elements[i].unwritten = true);
            }
            Step::Renew => self.step(&Step::Invalidate(whole(LAZY)))?,
        }
        Some(())
    }

    fn is_refused(&self, task: &Task) -> bool {
        task.uses
            .iter()
            .enumerate()
            .any(|(position, (mode, place))| {
                let aliased = task.uses[..position].iter().any(|(other_mode, other)| {
                    (*mode, *other_mode) != (Use::Read, Use::Read)
                        && indices(other).iter().any(|i| indices(place).contains(i))
                });
                let reads = !matches!(mode, Use::Write | Use::Reduce);
                aliased || (reads && self.at(place).iter().any(|element| element.unwritten))
            })
    }

    fn task(&mut self, task: &Task) -> Option<()> {
        let id = self.causes.len();
        let with_mode = |modes: &'static [Use]| {
            let uses = task.uses.iter().filter(|(mode, _)| modes.contains(mode));
            uses.flat_map(|(_, place)| self.at(place))
        };
        let hash = with_mode(&[Use::Read]).fold(id as u64, |hash, e| mix(hash, e.value));
        let earlier = task
            .after
            .and_then(|(back, _)| self.causes[id.checked_sub(back)?]);
        let inputs = with_mode(&[Use::Read, Use::Update, Use::Commute]);
        let cause = match self.is_refused(task) {
            true => Some(id),
            false => {
                (inputs.filter_map(|e| e.poison).chain(earlier).min()).or(task.fails.then_some(id))
            }
        };
        self.causes.push(cause);
        self.unreported.extend(cause);

        let direct = task
            .uses
            .iter()
            .filter(|(mode, _)| !matches!(mode, Use::Read | Use::Reduce));
        for (mode, place) in direct {
            self.store(place, cause, |old| apply(*mode, old, hash));
        }
        for (_, place) in task.uses.iter().filter(|(mode, _)| *mode == Use::Reduce) {
            let target = self.at(place);
            let first = target.iter().all(|element| element.unwritten);
            if !first && target.iter().any(|element| element.unwritten) {
                return None;
            }
            let poisons = target.iter().filter(|_| !first).filter_map(|e| e.poison);
            let cause = poisons.chain(cause).min();
            self.unreported.extend(cause);
            self.store(place, cause, |old| {
                if first { hash } else { old.wrapping_add(hash) }
            });
        }
        Some(())
    }

    fn store(&mut self, place: &Place, poison: Option<usize>, new: impl Fn(u64) -> u64) {
        for index in indices(place) {
            let value = new(self.elements[index].value);
            self.elements[index] = Element {
                value,
                poison,
                unwritten: false,
            };
        }
    }
}
