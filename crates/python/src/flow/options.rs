//! From keywords to a task's options.

use anabranch_core::{Kinds, Options};
use anabranch_engine::{DeviceKind, Error, Name};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use super::Submitted;
use super::callable::call;
use crate::errors::{self, bad_argument};

/// What `task`, `call` and a launch's `options` take.
pub const OPTION_NAMES: [&str; 13] = [
    "name",
    "priority",
    "on_rank",
    "on_kinds",
    "tag",
    "tag_only",
    "after",
    "then",
    "on_done",
    "color",
    "model",
    "sequential_consistency",
    "synchronous",
];

/// The core's options, and those that concern Python's thread.
pub struct Keywords<'py> {
    pub core: Options,
    pub name: Option<Bound<'py, PyString>>,
    pub then: Option<Py<PyAny>>,
    pub synchronous: bool,
}

impl<'py> Keywords<'py> {
    pub fn of(keywords: Option<&Bound<'py, PyDict>>) -> PyResult<Self> {
        let mut options = Self {
            core: Options::at_caller(),
            name: None,
            then: None,
            synchronous: false,
        };
        for (name, value) in keywords.into_iter().flatten() {
            options.set(name.extract()?, value)?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: Bound<'py, PyAny>) -> PyResult<()> {
        let task = &mut self.core.task;
        let wrong = |what: &str| Err(bad_argument(format!("`{name}` is {what}, not {value:?}")));
        match name {
            _ if !OPTION_NAMES.contains(&name) => {
                let known = OPTION_NAMES.join(", ");
                let message = format!("a task has no option '{name}', only {known}");
                return Err(bad_argument(message));
            }
            _ if value.is_none() => {}
            "name" | "priority" if !value.is_truthy()? => {}
            "name" => self.name = Some(value.str()?),
            "priority" => task.priority = integer(&value, "a priority", -1 << 31, 1 << 31)? as i32,
            "on_rank" => task.set_rank(integer(&value, "a rank", 0, 1 << 63)? as usize),
            "color" => task.color = Some(integer(&value, "a color", 0, 1 << 24)? as u32),
            "tag" => task.set_tag(tag(&value)?),
            "tag_only" => task.set_label(tag(&value)?),
            "after" => {
                for earlier in each(&value)? {
                    match earlier.getattr_opt("_submitted")? {
                        Some(other) => task.add_after(other.cast::<Submitted>()?.get().0),
                        None => task.add_after_tag(tag(&earlier)?),
                    }
                }
            }
            "on_kinds" => {
                let kinds: Option<Vec<_>> = each(&value)?.iter().map(kind).collect();
                let Some(kinds) = kinds else {
                    return wrong("some of 'cpu', 'opencl', 'cuda' and 'hip'");
                };
                self.core.kinds = Kinds::of(&kinds);
            }
            "model" => match value.extract::<&str>() {
                Ok(model) if !model.is_empty() => {
                    self.core.demand().model = Some(Name::Shared(model.into()));
                }
                _ => return wrong("a name"),
            },
            "then" | "on_done" if !value.is_callable() => return wrong("a function"),
            "then" => self.then = Some(value.unbind()),
            "on_done" => {
                let callback = value.unbind();
                task.add_on_done(Box::new(move |outcome| report(callback, outcome.err())));
            }
            _ => match (name, value.extract::<bool>()) {
                ("synchronous", Ok(on)) => self.synchronous = on,
                (_, Ok(on)) => self.core.all_commute = !on,
                (_, Err(_)) => return wrong("True or False"),
            },
        }
        Ok(())
    }
}

fn integer(value: &Bound<'_, PyAny>, what: &str, low: i128, high: i128) -> PyResult<i128> {
    static CHECK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let check = CHECK.import(value.py(), "anabranch._arguments", "integer")?;
    check.call1((value, what, low, high))?.extract()
}

pub fn tag(value: &Bound<'_, PyAny>) -> PyResult<u64> {
    Ok(integer(value, "a tag", 0, 1 << 64)? as u64)
}

/// The items of a list, or else the one value.
fn each<'py>(value: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    match value.try_iter() {
        Ok(items) if !value.is_instance_of::<PyString>() => items.collect(),
        _ => Ok(vec![value.clone()]),
    }
}

fn kind(name: &Bound<'_, PyAny>) -> Option<DeviceKind> {
    let (name, devices) = (name.extract::<&str>().ok()?, DeviceKind::DEVICES.iter());
    (devices.copied().chain([DeviceKind::Cpu])).find(|kind| kind.to_string() == name)
}

/// Nobody could catch what the callback raises, so the package prints it.
fn report(callback: Py<PyAny>, failure: Option<&Error>) {
    let _ = call(None, |py| {
        let exception = failure.map(|error| errors::of_runtime(error.clone()).into_value(py));
        let report = py.import("anabranch._tasks")?.getattr("report")?;
        Ok((report, (callback, exception).into_pyobject(py)?))
    });
}
