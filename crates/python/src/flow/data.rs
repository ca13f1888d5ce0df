//! A flow's data and its parts, as Python holds them.
//!
//! Ownership: the engine keeps a reference to each registered array, and so keeps its elements.
#![allow(unsafe_code)]

use std::ops::Range;

use anabranch_base::bounds::{lengths, whole};
use anabranch_base::{Bounds, ElementType};
use anabranch_core::{self as core, Argument, Reducer, parts};
use anabranch_devices::launch::Device;
use anabranch_engine::{self as engine, Access, Error, Handle, Mode, Region};
use numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PySlice, PyTuple, PyType};

use crate::errors::bad_argument;
use crate::values::Array;

/// What an `anabranch.Handle` names.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Datum {
    flow: u64,
    pub handle: Handle,
    /// It has none if it is not an array.
    pub part: Option<Part>,
    #[pyo3(get)]
    pub is_writable: bool,
}

/// A box of an array.
pub struct Part {
    whole: Handle,
    pub element: ElementType,
    /// The GPU in whose memory it lives, if it is shared with another library.
    pub device: Option<Device>,
    pub bounds: Bounds,
    /// The same without a halo.
    tile: Bounds,
}

/// What an `anabranch.Access` says.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Use(Py<Datum>, How);

/// How a task uses data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum How {
    Access(Mode),
    Commute,
    /// With the name of the operator.
    Reduce(&'static str),
    Scratch,
}

/// An argument that is a handle, or an access and then with its `how`.
pub struct Used<'py> {
    pub datum: Bound<'py, Datum>,
    pub how: Option<How>,
}

impl Datum {
    /// What the engine is told of an array, which it then keeps alive for as long as tasks use it,
    /// or of any other object, which they hold themselves.
    pub fn describe(value: &Bound<'_, PyAny>) -> PyResult<engine::Datum> {
        let mut datum = engine::Datum::default();
        if let Ok(array) = value.cast::<PyUntypedArray>() {
            let refuse = |why: String| bad_argument(format!("the array is {why}"));
            let array = Array::of(array).map_err(refuse)?;
            if array.writable && array.may_repeat() {
                let why = "writable, but has one element at several indices: pass a copy";
                return Err(refuse(why.into()));
            }
            let strides: Vec<_> = array.strides().collect();
            // SAFETY: the elements are aligned, distinct if writable, and kept alive by the owner below.
            // As with NumPy's own functions, the caller keeps other threads off them.
            let region =
                unsafe { Region::foreign(array.first, array.element, array.shape, &strides) };
            datum.region = Some(region);
            datum.read_only = !array.writable;
            datum.owner = Some(Box::new(value.clone().unbind()));
        }
        Ok(datum)
    }

    pub fn register(
        flow: &mut core::Flow,
        id: u64,
        datum: engine::Datum,
        device: Option<Device>,
    ) -> Self {
        let is_writable = !datum.read_only;
        let handle = flow.engine.register(datum);
        let part = flow.engine.region(handle).map(|region| Part {
            whole: handle,
            element: region.element(),
            device,
            bounds: whole(region.shape()),
            tile: whole(region.shape()),
        });
        Self {
            flow: id,
            handle,
            part,
            is_writable,
        }
    }

    pub fn array(&self) -> PyResult<&Part> {
        (self.part.as_ref()).ok_or_else(|| bad_argument("this handle is not of an array"))
    }

    /// A part for each of `tiles`. With a halo of `widths` they are read-only, and make no cuts.
    pub fn cut(
        &self,
        flow: &mut core::Flow,
        array: &Part,
        tiles: Vec<Bounds>,
        widths: &[usize],
    ) -> Result<Vec<Self>, Error> {
        // Each also gets a handle and a view in Python.
        parts::require_room(tiles.len(), parts::PART_BYTES + 1200)?;
        let has_halo = widths.iter().any(|&width| width > 0);
        let part = |handle, bounds, tile| Self {
            flow: self.flow,
            handle,
            part: Some(Part {
                bounds,
                tile,
                ..*array
            }),
            is_writable: self.is_writable && !has_halo,
        };
        if has_halo {
            let with_halo = |tile| {
                let halo = flow.halo(self.handle, &tile, widths)?;
                Ok(part(halo.handle, halo.bounds, tile))
            };
            return tiles.into_iter().map(with_halo).collect();
        }
        let handles = flow.engine.parts(self.handle, &tiles)?;
        let plain = |(handle, tile): (_, Bounds)| part(handle, tile.clone(), tile);
        Ok(handles.into_iter().zip(tiles).map(plain).collect())
    }

    fn axes(&self) -> impl ExactSizeIterator<Item = (&Range<usize>, &Range<usize>)> {
        let (bounds, tile) =
            (self.part.as_ref()).map_or((&[][..], &[][..]), |p| (&p.bounds, &p.tile));
        bounds.iter().zip(tile)
    }
}

#[pymethods]
impl Datum {
    /// What selects it from the whole array.
    #[getter]
    fn slices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let slice = |(axis, _): (&Range<usize>, _)| {
            PySlice::new(py, axis.start as isize, axis.end as isize, 1)
        };
        PyTuple::new(py, self.axes().map(slice))
    }

    #[getter]
    fn offset<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.axes().map(|(axis, _)| axis.start))
    }

    #[getter]
    fn halo<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let before = PyTuple::new(py, self.axes().map(|(axis, tile)| tile.start - axis.start))?;
        let after = PyTuple::new(py, self.axes().map(|(axis, tile)| axis.end - tile.end))?;
        (before, after).into_pyobject(py)
    }
}

#[pymethods]
impl Use {
    #[new]
    fn new(datum: Bound<'_, Datum>, mode: &str, operator: &Bound<'_, PyAny>) -> PyResult<Self> {
        let how = match mode {
            "read" => How::Access(Mode::Read),
            "update" => How::Access(Mode::Update),
            "write" => How::Access(Mode::Write),
            "commute" => How::Commute,
            "scratch" => datum.get().array().map(|_| How::Scratch)?,
            _ => {
                let element = datum.get().array()?.element;
                let mut names = core::operator::NAMES.to_vec();
                names.retain(|name| Reducer::named(name, element).is_some());
                let Some(name) = names.iter().find(|name| operator.eq(name).unwrap_or(false))
                else {
                    let dtype = element.numpy_name();
                    let message = format!("{dtype} has no reduction {operator:?}, only {names:?}");
                    return Err(bad_argument(message));
                };
                How::Reduce(name)
            }
        };
        Ok(Self(datum.unbind(), how))
    }
}

/// Whether `object` is an access, or else a handle, if it is either.
pub fn is_access(object: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
    static ACCESS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static HANDLE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let is = |class: &PyOnceLock<Py<PyType>>, name| -> PyResult<bool> {
        Ok(object.is_exact_instance(class.import(object.py(), "anabranch._handles", name)?))
    };
    Ok(match is(&ACCESS, "Access")? {
        true => Some(true),
        false => is(&HANDLE, "Handle")?.then_some(false),
    })
}

impl<'py> Used<'py> {
    /// `None` if `object` is neither a handle nor an access. It has to be of the flow with this `id`.
    pub fn of(object: &Bound<'py, PyAny>, id: u64) -> PyResult<Option<Self>> {
        let py = object.py();
        let (datum, how) = match is_access(object)? {
            None => return Ok(None),
            Some(true) => {
                let used = object.getattr(intern!(py, "_use"))?.cast_into::<Use>()?;
                (used.get().0.bind(py).clone(), Some(used.get().1))
            }
            Some(false) => (object.getattr(intern!(py, "_datum"))?.cast_into()?, None),
        };
        match datum.get().flow == id {
            true => Ok(Some(Self { datum, how })),
            false => Err(bad_argument(format!("{object:?} belongs to another flow"))),
        }
    }

    /// A bare handle lets a function change whatever it can.
    pub fn stated_or_fullest(&self) -> How {
        self.how
            .unwrap_or(How::Access(match self.datum.get().is_writable {
                true => Mode::Update,
                false => Mode::Read,
            }))
    }

    pub fn is_private(&self) -> bool {
        matches!(self.how, Some(How::Reduce(_) | How::Scratch))
    }

    /// A private array is like no other.
    pub fn is_same_view(&self, other: &Self) -> bool {
        !(self.is_private() || other.is_private())
            && matches!((&self.datum.get().part, &other.datum.get().part),
                (Some(a), Some(b)) if a.whole == b.whole && a.bounds == b.bounds)
    }

    /// What the core is told, if the task uses it like this.
    pub fn argument(&self, how: How) -> Argument {
        let Datum { handle, part, .. } = self.datum.get();
        let array = || part.as_ref().expect("the use checked it");
        match how {
            How::Access(mode) => Argument::Data(Access::new(*handle, mode)),
            How::Commute => Argument::Data(Access {
                commutes: true,
                ..Access::new(*handle, Mode::Update)
            }),
            How::Scratch => Argument::Scratch {
                // A function may keep its array.
                is_fresh: true,
                element: array().element,
                shape: lengths(&array().bounds),
            },
            How::Reduce(name) => Argument::Partial {
                target: *handle,
                reducer: Reducer::named(name, array().element).expect("the use checked it"),
                shape: lengths(&array().bounds),
            },
        }
    }
}
