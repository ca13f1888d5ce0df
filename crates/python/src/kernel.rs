//! A kernel, and the code that it has for each list of argument types.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anabranch_devices::launch::{self as devices, Extent, Parameter, Target};
use anabranch_kernel::{ElementType, ParameterType};
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::language::tree::{Function, Translated};
use crate::language::types::{Array, Facts, Number, Origin, Type};
pub use crate::language::watched::are_unchanged;
use crate::language::{Bodies, Setting, Specialised, Warning, specialise};
use crate::launch::{Launch, lengths};
use crate::{errors, lock, runtime, signals};

/// What the meaning of a kernel depends on, of one argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Number(Number),
    Array {
        element: ElementType,
        /// The kernel takes an array that has none with one, of length 1.
        axes: usize,
        /// Whether its size is beyond 32-bit integers.
        is_huge: bool,
        /// The first position that has this same view.
        first: usize,
    },
}

/// A kernel for one list of sorts. It is freed with the kernel and its last task.
pub struct Code {
    sorts: Box<[Sort]>,
    /// Those of its launches, if it depends on that.
    shared_bytes: Option<usize>,
    pub function: Arc<Function>,
    pub kernel: Arc<devices::Kernel>,
    /// For each argument, whether the kernel stores to it.
    pub written: Box<[bool]>,
}

/// The base of `anabranch.Kernel`, which translates the function when this asks it to.
#[pyclass(frozen, subclass, weakref, module = "anabranch._native")]
pub struct Kernel {
    /// How many arguments need no binding to parameters and no conversion.
    plain_count: Option<usize>,
    /// Whether its latest translation takes more arguments than the user gives.
    has_hidden: AtomicBool,
    translation: Mutex<Option<Translation>>,
    warned: Mutex<Vec<Warning>>,
}

struct Translation {
    function: Arc<Function>,
    /// The steps that read its constants.
    watched: Py<PyTuple>,
    codes: Vec<Arc<Code>>,
    /// That of the process which last used the codes.
    generation: u64,
}

impl Translation {
    /// A child of `fork` gives up the codes that its parent's threads were using, since one of them
    /// may have been compiling, and will never finish.
    fn codes(&mut self) -> &[Arc<Code>] {
        if self.generation != runtime::generation() {
            self.generation = runtime::generation();
            let holders =
                |code: &Arc<Code>| Arc::strong_count(code).max(Arc::strong_count(&code.kernel));
            self.codes.retain(|code| holders(code) == 1);
        }
        &self.codes
    }
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(plain_count: Option<usize>) -> Self {
        Self {
            plain_count,
            has_hidden: AtomicBool::new(false),
            translation: Mutex::new(None),
            warned: Mutex::default(),
        }
    }

    /// A launch of exactly one item for each element of `shape`, which has 1 to 3 axes.
    fn forall(this: Bound<'_, Self>, shape: &Bound<'_, PyAny>) -> PyResult<Launch> {
        Ok(Launch::new(this, Extent::items(&lengths(shape)?)))
    }

    fn __getitem__(this: Bound<'_, Self>, sizes: &Bound<'_, PyAny>) -> PyResult<Launch> {
        let Ok((groups, size)) = sizes.extract::<(Bound<PyAny>, Bound<PyAny>)>() else {
            let message = "write `kernel[groups, group_size]` or `kernel.forall(shape)`";
            return Err(errors::bad_argument(message));
        };
        let extent = Extent::groups(&lengths(&groups)?, &lengths(&size)?);
        Ok(Launch::new(this, extent))
    }

    /// Translates it again if a constant has changed.
    fn _refresh(this: &Bound<'_, Self>) -> PyResult<Translated> {
        Self::function(this).map(Translated)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let translation = self.translation.try_lock().ok();
        let known = translation.as_deref().and_then(Option::as_ref);
        visit.call(known.map(|known| &known.watched))
    }

    fn __clear__(&self) {
        let translation = lock(&self.translation).take();
        drop(translation);
    }
}

impl Kernel {
    /// Whether so many numbers and arrays are all that a launch needs, as far as is known.
    #[inline]
    pub fn is_plain(&self, count: usize) -> bool {
        self.plain_count == Some(count) && !self.has_hidden.load(Ordering::Relaxed)
    }

    /// Its translation, for the values that its globals have now.
    pub fn function(this: &Bound<'_, Self>) -> PyResult<Arc<Function>> {
        let known = (lock(&this.get().translation).as_ref()).map(|known| {
            (
                known.watched.bind(this.py()).clone(),
                known.function.clone(),
            )
        });
        match known {
            Some((watched, function)) if are_unchanged(&watched)? => Ok(function),
            _ => Self::translate(this),
        }
    }

    /// The code for `sorts`, and for the values that the function's globals have now.
    pub fn code(
        this: &Bound<'_, Self>,
        sorts: &[Sort],
        shared_bytes: usize,
    ) -> PyResult<Arc<Code>> {
        let (py, kernel) = (this.py(), this.get());
        let known = lock(&kernel.translation).as_mut().map(|known| {
            let code = known
                .codes()
                .iter()
                .find(|code| {
                    *code.sorts == *sorts && code.shared_bytes.is_none_or(|own| own == shared_bytes)
                })
                .cloned();
            let code = code.ok_or_else(|| known.function.clone());
            (known.watched.bind(py).clone(), code)
        });
        let function = match known {
            Some((watched, code)) if are_unchanged(&watched)? => match code {
                Ok(code) => return Ok(code),
                Err(function) => function,
            },
            _ => Self::translate(this)?,
        };
        if function.traits.hidden > 0 && sorts.len() < function.parameters.len() {
            return Err(errors::bad_argument(format!(
                "kernel `{}` prints or reads a large global array, so only a launch can give it \
                 its arguments: pass the array as an argument, and do not print",
                function.name
            )));
        }
        let specialised = specialised(py, &function, sorts, shared_bytes)?;
        kernel.warn_once(py, specialised.warnings)?;
        let is_written = |position| specialised.written.contains(&position);
        let code = Arc::new(Code {
            sorts: sorts.into(),
            shared_bytes: specialised.shares_bytes.then_some(shared_bytes),
            written: (0..sorts.len()).map(is_written).collect(),
            kernel: Arc::new(devices::Kernel::from_syntax(specialised.function)),
            function,
        });
        if let Some(known) = &mut *lock(&kernel.translation)
            && Arc::ptr_eq(&known.function, &code.function)
        {
            known.codes.push(code.clone());
        }
        Ok(code)
    }

    fn warn_once(&self, py: Python<'_>, warnings: Vec<Warning>) -> PyResult<()> {
        for warning in warnings {
            if !lock(&self.warned).contains(&warning) {
                let (category, at) = (py.get_type::<PyRuntimeWarning>(), &warning.line);
                let arguments = (&warning.message, category, &*at.file, at.line);
                (py.import("warnings")?).call_method1("warn_explicit", arguments)?;
                lock(&self.warned).push(warning);
            }
        }
        Ok(())
    }

    #[cold]
    fn translate(this: &Bound<'_, Self>) -> PyResult<Arc<Function>> {
        let translated = this.call_method0("_translate")?;
        let (function, watched): (PyRef<Translated>, _) = translated.extract()?;
        let has_hidden = function.0.traits.hidden > 0;
        this.get().has_hidden.store(has_hidden, Ordering::Relaxed);
        let old = lock(&this.get().translation).replace(Translation {
            function: function.0.clone(),
            watched,
            codes: Vec::new(),
            generation: runtime::generation(),
        });
        drop(old);
        Ok(function.0.clone())
    }
}

fn specialised(
    py: Python<'_>,
    function: &Arc<Function>,
    sorts: &[Sort],
    shared_bytes: usize,
) -> PyResult<Specialised> {
    let ty = |sort: &Sort| match *sort {
        Sort::Number(number) => Type::Number(number, Facts::of(number)),
        Sort::Array {
            element,
            axes,
            first,
            ..
        } => Type::Array(Array {
            element,
            shape: vec![None; axes],
            origins: [Origin::Argument(first)].into(),
            is_fixed: false,
        }),
    };
    let types: Vec<_> = sorts.iter().map(ty).collect();
    let is_huge = |sort: &Sort| matches!(sort, Sort::Array { is_huge: true, .. });
    let setting = Setting {
        has_huge_array: sorts.iter().any(is_huge),
        shared_bytes,
    };
    let mut bodies = Bodies::default();
    loop {
        let made = specialise(function, &types, setting, &mut bodies);
        if !bodies.choose(py)? {
            return made.map_err(|error| errors::exception("CompileError", error));
        }
    }
}

/// A stated type: that of the numbers, the count of axes, and the axis that is contiguous.
type Stated = (Number, usize, Option<usize>);

fn sorts_of(types: &[Stated]) -> Vec<Sort> {
    let sort = |(first, &(number, axes, _)): (usize, &Stated)| match axes {
        0 => Sort::Number(number),
        _ => Sort::Array {
            element: number.element,
            axes,
            is_huge: false,
            first,
        },
    };
    types.iter().enumerate().map(sort).collect()
}

/// The entry's name, the source, the assembly and the binary.
pub type Texts = (String, String, String, Vec<u8>);

/// Those of a kernel for `target`.
#[pyfunction]
pub fn compile(kernel: &Bound<'_, Kernel>, types: Vec<Stated>, target: &str) -> PyResult<Texts> {
    let py = kernel.py();
    let code = Kernel::code(kernel, &sorts_of(&types), 0)?;
    let parameter = |(&(Number { element, .. }, axes, unit_stride), &writable): (&Stated, _)| {
        let ty = ParameterType::Array {
            element,
            axes,
            unit_stride,
        };
        match axes {
            0 => Parameter::scalar(element),
            _ => Parameter { ty, writable },
        }
    };
    let parameters: Vec<_> = types.iter().zip(&code.written).map(parameter).collect();
    let made = signals::detach(py, || {
        let target = Target::find(target)?;
        (code.kernel.compile(&target, &parameters, false)).map_err(|failure| failure.at_caller())
    })?;
    let made = made.map_err(errors::of_runtime)?;
    Ok((made.entry_name, made.source, made.assembly, made.binary))
}

/// The dtype of what `function` returns, or `None` if that is not one number.
#[pyfunction]
pub fn result_type(
    function: &Bound<'_, Translated>,
    types: Vec<Stated>,
) -> PyResult<Option<&'static str>> {
    let specialised = specialised(function.py(), &function.get().0, &sorts_of(&types), 0)?;
    let number = specialised.result.as_number();
    Ok(number.map(|number| number.element.numpy_name()))
}
