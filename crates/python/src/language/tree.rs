//! A Python function with its names resolved, as `anabranch._translate` writes it: each node is a
//! tuple of its tag, its line and its fields.

use std::sync::Arc;

use anabranch_kernel::ElementType;
use anabranch_kernel::check::on_large_stack;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::types::{Form, Identity, Number};
use crate::values::Scalar;

/// A kernel or a device function.
pub struct Function {
    pub name: String,
    pub file: Arc<str>,
    pub line: u32,
    pub parameters: Vec<String>,
    pub variables: Vec<Variable>,
    pub body: Vec<Statement>,
    pub traits: Traits,
}

/// `anabranch._nodes.Traits`, which explains the fields.
#[derive(Default, FromPyObject)]
pub struct Traits {
    pub rules: Option<String>,
    pub is_library: bool,
    pub is_elementwise: bool,
    pub captured: usize,
    pub positional: usize,
    pub is_variadic: bool,
    pub defaults: Vec<usize>,
    pub hidden: usize,
    pub indexes_no_axes: bool,
    pub choose: Option<Py<PyAny>>,
}

/// The assignments to a name that some use of it can see. Others make other variables.
#[derive(FromPyObject)]
pub struct Variable {
    pub name: String,
    /// Whether it has more than one assignment.
    pub reassigned: bool,
    /// Whether it is mentioned outside the block of its first assignment, or before that.
    pub hoisted: bool,
    /// Whether some path reaches a use of it with no assignment.
    pub checked: bool,
    /// The depth of the outermost loop whose next round can see its value, from 1.
    pub carried: Option<usize>,
}

/// One place where a variable is named.
#[derive(FromPyObject)]
pub struct Mention {
    pub variable: usize,
    /// Whether no mention of the variable comes before it.
    pub first: bool,
}

pub struct Located<T> {
    pub line: u32,
    pub kind: T,
}

pub type Statement = Located<Action>;
pub type Node = Located<Term>;

pub enum Action {
    Assign(Mention, Node),
    Store {
        array: Node,
        index: Node,
        value: Node,
        /// Whether `value` is like `a[i] += x`, which for a view has done the work.
        updates: bool,
    },
    Evaluate(Node),
    If(Node, Vec<Statement>, Vec<Statement>),
    While(Node, Vec<Statement>),
    /// A counter, and the start, the stop and the step of its range.
    For(Mention, Box<[Node; 3]>, Vec<Statement>),
    Break,
    Continue,
    /// With whether the value leaves the language, and so needs one dtype.
    Return(Node, bool),
    Assert(Node, String),
    Raise(String),
    /// Control reaches the end of the function's text.
    End,
}

pub enum Term {
    None,
    Integer(i128),
    Constant(Scalar),
    Dtype(Number),
    Text(Arc<str>, u64),
    Parameter(usize),
    /// One of the kernel's parameters, in any of its functions.
    Argument(usize),
    Variable(Mention),
    /// A constant array's elements, in row-major order.
    Table(ElementType, Vec<usize>, Vec<Scalar>),
    /// `a < b <= c`.
    Compare(Vec<String>, Vec<Node>),
    /// An operator, an attribute or a built-in function.
    Builtin(String, Vec<Node>),
    /// The same, with the function that stands in for the operands that it does not take.
    Either(String, Identity, Vec<Node>),
    Call(Identity, Vec<Node>),
    /// A call of the first value. The last arguments have these names.
    Apply(Vec<String>, Vec<Node>),
    /// For records, the axes are those that the first field has of its own.
    Compound(Form, Vec<Node>),
    /// `*a`, among operands.
    Starred(Box<Node>),
    /// Assignments to temporaries, and a value that uses them.
    After(Vec<Statement>, Box<Node>),
}

/// A translated function.
#[pyclass(frozen, name = "Function", module = "anabranch._native")]
pub struct Translated(pub Arc<Function>);

#[pymethods]
impl Translated {
    #[new]
    #[pyo3(signature = (name, file, line, parameters, variables, body, traits=None))]
    fn new(
        name: String,
        file: &str,
        line: u32,
        parameters: Vec<String>,
        variables: Vec<Variable>,
        body: Bound<'_, PyAny>,
        traits: Option<Traits>,
    ) -> PyResult<Self> {
        let (py, body) = (body.py(), body.unbind());
        let body = py.detach(|| on_large_stack(|| Python::attach(|py| body.extract(py))))?;
        Ok(Self(Arc::new(Function {
            name,
            file: file.into(),
            line,
            parameters,
            variables,
            body,
            traits: traits.unwrap_or_default(),
        })))
    }
}

impl FromPyObject<'_, '_> for Identity {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast::<Translated>()?.get().0.clone()))
    }
}

/// What a tag and its fields make.
pub trait Tagged: Sized {
    fn read(tag: &str, fields: &Bound<'_, PyTuple>) -> PyResult<Self>;
}

impl<T: Tagged> FromPyObject<'_, '_> for Located<T> {
    type Error = PyErr;

    fn extract(node: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let node = node.cast::<PyTuple>()?;
        let (tag, line): (String, u32) = node.get_slice(0, 2).extract()?;
        let kind = T::read(&tag, &node.get_slice(2, node.len()))?;
        Ok(Self { line, kind })
    }
}

macro_rules! read {
    ($fields:ident, |$($field:pat_param),*| $make:expr) => {{
        let ($($field,)*) = $fields.extract()?;
        $make
    }};
}

impl Tagged for Action {
    fn read(tag: &str, fields: &Bound<'_, PyTuple>) -> PyResult<Self> {
        Ok(match tag {
            "assign" => read!(fields, |target, value| Self::Assign(target, value)),
            "store" | "update" => read!(fields, |array, index, value| Self::Store {
                array,
                index,
                value,
                updates: tag == "update"
            }),
            "end" => Self::End,
            "raise" => read!(fields, |text| Self::Raise(text)),
            "evaluate" => read!(fields, |value| Self::Evaluate(value)),
            "if" => read!(fields, |test, then, or| Self::If(test, then, or)),
            "while" => read!(fields, |test, body| Self::While(test, body)),
            "for" => read!(fields, |i, range, body| Self::For(i, Box::new(range), body)),
            "break" => Self::Break,
            "continue" => Self::Continue,
            "return" => read!(fields, |value, leaves| Self::Return(value, leaves)),
            "assert" => read!(fields, |test, text| Self::Assert(test, text)),
            _ => return Err(PyValueError::new_err(format!("no statement is a {tag:?}"))),
        })
    }
}

impl Tagged for Term {
    fn read(tag: &str, fields: &Bound<'_, PyTuple>) -> PyResult<Self> {
        Ok(match tag {
            "none" => Self::None,
            "integer" => read!(fields, |value| Self::Integer(value)),
            "constant" => read!(fields, |value| Self::Constant(value)),
            "dtype" => read!(fields, |number| Self::Dtype(number)),
            "parameter" => read!(fields, |position| Self::Parameter(position)),
            "variable" => read!(fields, |mention| Self::Variable(mention)),
            "table" => read!(fields, |Number { element, .. }, shape, values| {
                Self::Table(element, shape, values)
            }),
            "compare" => read!(fields, |names, operands| Self::Compare(names, operands)),
            "builtin" => read!(fields, |name, operands| Self::Builtin(name, operands)),
            "after" => read!(fields, |first, value| Self::After(first, Box::new(value))),
            "argument" => read!(fields, |position| Self::Argument(position)),
            "text" => read!(fields, |text, n| Self::Text(String::into(text), n)),
            "either" => read!(fields, |name, other, given| Self::Either(
                name, other, given
            )),
            "call" => read!(fields, |callee, arguments| Self::Call(callee, arguments)),
            "apply" => read!(fields, |names, operands| Self::Apply(names, operands)),
            "starred" => read!(fields, |whole| Self::Starred(Box::new(whole))),
            "slice" => read!(fields, |members| Self::Compound(Form::Slice, members)),
            "ellipsis" => Self::Compound(Form::Ellipsis, Vec::new()),
            "function" => read!(fields, |function, members| {
                Self::Compound(Form::Function(function), members)
            }),
            "member" => read!(fields, |class, members| {
                Self::Compound(Form::Member(String::into(class)), members)
            }),
            "named" => read!(fields, |class, names, members| {
                Self::Compound(Form::Named(String::into(class), Vec::into(names)), members)
            }),
            "records" => read!(fields, |names, axes, members| {
                Self::Compound(Form::Records(Vec::into(names), axes), members)
            }),
            _ => return Err(PyValueError::new_err(format!("no expression is a {tag:?}"))),
        })
    }
}
