//! Everything about a task but its accesses and its work.

use std::borrow::Cow;

use anabranch_engine::{DeviceKind, ErrorKind, Fault, Name, TaskOptions};

use crate::Kinds;

/// A task's options. The common ones need no allocation.
pub struct Options {
    /// Those that the engine acts on.
    pub task: TaskOptions,
    /// The kinds of device that may run it.
    pub kinds: Kinds,
    /// All of its accesses commute, whatever they say.
    pub all_commute: bool,
    demands: Option<Box<Demands>>,
}

/// What one task asks of the choice of its variant.
#[derive(Default)]
pub struct Demands {
    /// The only variant that it may run.
    pub variant: Option<Cow<'static, str>>,
    /// The most bytes that its variant may allocate.
    pub workspace_limit: Option<usize>,
    /// The name that its times are kept under, in place of its codelet's or its kernel's.
    pub model: Option<Name>,
}

impl Options {
    /// The defaults, for a task that the caller submits.
    #[inline(always)]
    #[track_caller]
    pub fn at_caller() -> Self {
        Self {
            task: TaskOptions::new(""),
            kinds: Kinds::ALL,
            all_commute: false,
            demands: None,
        }
    }

    /// Its demands, to add to.
    pub fn demand(&mut self) -> &mut Demands {
        self.demands.get_or_insert_default()
    }

    /// Whether a function with these options just runs on the CPU, without being timed.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.model().is_none() && self.kinds.has(DeviceKind::Cpu)
    }

    #[inline(always)]
    pub(crate) fn model(&self) -> Option<&Name> {
        self.demands()?.model.as_ref()
    }

    #[inline(always)]
    pub(crate) fn demands(&self) -> Option<&Demands> {
        self.demands.as_deref()
    }

    /// Gives the task this name, unless it has one.
    pub fn name_by_default(&mut self, name: impl FnOnce() -> Name) {
        if self.task.origin.name.as_str().is_empty() {
            self.task.origin.name = name();
        }
    }

    /// A task with a worker of its own stays on the CPU.
    pub(crate) fn usable_kinds(&self) -> Kinds {
        match self.task.is_placed() {
            true => self.kinds.and(Kinds::CPU),
            false => self.kinds,
        }
    }

    pub(crate) fn no_worker(&self) -> Fault {
        let kinds = self.kinds;
        let message = format!("may run only on {kinds}, and no such worker in use can run it");
        Fault::new(ErrorKind::NoWorker, message)
    }
}
