//! Finds variables that collect a sum or a product in a narrow type which the program never chose.

use std::collections::HashSet;
use std::sync::Arc;

use anabranch_kernel::Line;

use super::Scope;
use super::tree::{Node, Term};
use super::types::{Class, Number, Rules, Type};

/// How many steps back from an assignment are followed, which keeps the search linear.
const MOST_STEPS: usize = 256;

/// What a program should be told about code that is valid.
#[derive(Clone, PartialEq, Eq)]
pub struct Warning {
    pub line: Line,
    pub message: String,
}

/// How often a statement may run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Repeats {
    Once,
    InLoop,
    /// In a loop that may be as long as the data.
    Often,
}

/// One assignment to a variable, or one `return`.
#[derive(Clone)]
pub(super) struct Assignment {
    line: u32,
    repeats: Repeats,
    is_python: bool,
    /// Whether it names its type.
    is_cast: bool,
    sources: Vec<Source>,
}

/// Something that a value is computed from, and what happens to it on the way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Source {
    place: Place,
    way: Way,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Variable(usize),
    Parameter(usize),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Way {
    grows: bool,
    /// Whether a term is added or subtracted that is neither a literal nor part of a dot product.
    sums: bool,
    /// Whether it is a factor, as in a filter or in Horner's rule.
    scales: bool,
    shrinks: bool,
}

impl Way {
    fn then(self, next: Self) -> Self {
        Self {
            grows: self.grows | next.grows,
            sums: self.sums | next.sums,
            scales: self.scales | next.scales,
            shrinks: self.shrinks | next.shrinks,
        }
    }
}

impl Scope<'_> {
    /// Records that `slot` is given `node`, whose type is `ty`.
    pub(super) fn note_assignment(&mut self, slot: usize, node: &Node, ty: &Type) {
        let mut sources = Vec::new();
        self.sources(node, Way::default(), &mut sources);
        self.assignments[slot].push(Assignment {
            line: self.line,
            repeats: self.repeats,
            is_python: matches!(ty, Type::Number(number, _) if number.weak),
            is_cast: match &node.kind {
                Term::Builtin(name, _) => name == "call",
                other => matches!(other, Term::Constant(_)),
            },
            sources,
        });
    }

    /// A cast or a mask ends the trail, since it shows that the width was thought of.
    fn sources(&self, node: &Node, mut way: Way, found: &mut Vec<Source>) {
        let mut found_at = |place| found.push(Source { place, way });
        let operands = match &node.kind {
            Term::Variable(mention) => return found_at(Place::Variable(mention.variable)),
            Term::Parameter(position) => return found_at(Place::Parameter(*position)),
            Term::After(_, value) => std::slice::from_ref(&**value),
            Term::Call(callee, arguments) => {
                let results = self.program.results.get(&Arc::as_ptr(&callee.0));
                for (position, argument) in arguments.iter().enumerate() {
                    let ways = results.into_iter().flatten();
                    let ways = ways.filter(|source| source.place == Place::Parameter(position));
                    if let Some(inside) = ways.map(|source| source.way).reduce(Way::then) {
                        self.sources(argument, way.then(inside), found);
                    }
                }
                return;
            }
            Term::Builtin(name, operands) | Term::Either(name, _, operands) => {
                match (name.trim_end_matches('='), &operands[..]) {
                    (name @ ("+" | "-" | "*" | "<<" | "**"), [a, b]) => {
                        way.grows = true;
                        way.scales |= name == "*" || name == "**";
                        let keeps_terms = [name == "+" || name == "-", name == "+"];
                        for ((operand, other), keeps) in
                            [(a, b), (b, a)].into_iter().zip(keeps_terms)
                        {
                            let sums = way.sums || (keeps && is_plain_term(other));
                            self.sources(operand, Way { sums, ..way }, found);
                        }
                        return;
                    }
                    ("/" | "//" | "%" | ">>", _) => {
                        way.shrinks = true;
                        &operands[..1]
                    }
                    ("[]" | "unpack", _) => &operands[..1],
                    ("if", _) => &operands[1..],
                    ("|" | "^", _) => operands,
                    (
                        "()" | "-" | "abs" | "min" | "max" | "np.minimum" | "np.maximum" | "fma",
                        _,
                    ) => {
                        way.grows |= name == "fma";
                        operands
                    }
                    _ => return,
                }
            }
            _ => return,
        };
        for operand in operands {
            self.sources(operand, way, found);
        }
    }

    /// The sources of `assignments`, and theirs in turn, but not those of the variable `end`.
    fn trail(&self, assignments: &[Assignment], end: usize) -> Vec<Source> {
        let mut trail: Vec<_> = (assignments.iter().flat_map(|a| a.sources.clone())).collect();
        let mut seen = HashSet::new();
        for next in 0..MOST_STEPS {
            let Some(&Source { place, way }) = trail.get(next) else {
                break;
            };
            if let Place::Variable(variable) = place
                && variable != end
                && seen.insert((variable, way))
            {
                let earlier = self.assignments[variable].iter().flat_map(|a| &a.sources);
                trail.extend(earlier.take(MOST_STEPS).map(|source| Source {
                    place: source.place,
                    way: way.then(source.way),
                }));
            }
        }
        trail
    }

    /// Call it once the types have settled.
    pub(super) fn review_accumulators(&mut self) {
        let function = self.function;
        let result = function.variables.len();
        let mut trail = self.trail(&self.assignments[result], result);
        trail.retain(|source| matches!(source.place, Place::Parameter(_)));
        self.program.results.insert(function, trail);
        // Numba's types are the same on every line, and the package's functions choose theirs.
        if self.rules == Rules::Numba || (function.traits.is_library && function.name != "sum_of") {
            return;
        }

        for (slot, variable) in function.variables.iter().enumerate() {
            let number = self.variables.type_of(slot).and_then(Type::as_number);
            let Some(number) = number.filter(|n| variable.reassigned && n.part().size() < 8) else {
                continue;
            };
            let Some(line) = self.accumulation(slot, number) else {
                continue;
            };
            let (name, file, narrow) = (&variable.name, self.place().file, number.element);
            let (harm, wide) = match number.class() {
                Class::Integer => ("wraps round when it overflows", "int64"),
                Class::Float => ("a long sum loses its digits", "float64"),
                _ => ("a long sum loses its digits", "complex128"),
            };
            let narrow = narrow.numpy_name();
            let message = format!(
                "`{name}` accumulates in {narrow} at {file}:{line}, and {harm}: start it as \
                 `np.{wide}(...)`, or as `np.{narrow}(...)` if that is meant"
            );
            let line = Line { file, line };
            self.program.warnings.push(Warning { line, message });
        }
    }

    /// The line at which a variable feeds on itself, if that is a risk in `number`.
    fn accumulation(&self, slot: usize, number: Number) -> Option<u32> {
        let assignments = &self.assignments[slot];
        let starts_python = assignments.iter().any(|a| a.is_python);
        let is_chosen = assignments.iter().any(|a| a.is_cast && !a.is_python);
        let is_risky = |way: Way, repeats| match (number.class(), number.part().size()) {
            (Class::Bool, _) => false,
            (Class::Integer, 1 | 2) if starts_python => way.grows,
            (Class::Integer, 1 | 2) => way.sums && !is_chosen && repeats > Repeats::Once,
            _ if !starts_python || way.shrinks => false,
            (Class::Integer, _) => way.grows && repeats > Repeats::Once,
            // Short sums, dot products and recurrences are what float32 is for.
            _ => way.sums && !way.scales && repeats == Repeats::Often,
        };
        let accumulates = |assignment: &&Assignment| {
            let trail = self.trail(std::slice::from_ref(assignment), slot);
            let mut own = trail.iter().filter(|s| s.place == Place::Variable(slot));
            own.any(|source| is_risky(source.way, assignment.repeats))
        };
        assignments.iter().find(accumulates).map(|a| a.line)
    }
}

/// Whether `node` is neither a literal nor a product of different things.
fn is_plain_term(node: &Node) -> bool {
    let (mut pending, mut factors) = (vec![node], Vec::new());
    while let Some(node) = pending.pop() {
        match &node.kind {
            Term::Builtin(name, operands) if name == "*" => pending.extend(operands),
            Term::Integer(_) | Term::Constant(_) => {}
            _ => factors.push(node),
        }
    }
    (factors.split_first()).is_some_and(|(first, rest)| rest.iter().all(|f| is_alike(first, f)))
}

fn is_alike(a: &Node, b: &Node) -> bool {
    match (&a.kind, &b.kind) {
        (Term::Variable(a), Term::Variable(b)) => a.variable == b.variable,
        (Term::Builtin(f, a), Term::Builtin(g, b)) => {
            f == g && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b))
        }
        _ => false,
    }
}
