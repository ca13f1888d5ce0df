//! The one error type, and the builder that the runtime's own crates make it with.

use std::any::Any;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::origin::{Line, Origin};

/// Any error that a task may fail with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, for programs that handle errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A task returned an error, which is this error's source.
    TaskFailed,
    /// A task panicked.
    TaskPanicked,
    /// A handle or task belongs to another flow, or its data was released.
    InvalidHandle,
    /// One task names the same or overlapping data twice, and does not only read it.
    AliasedAccess,
    /// Data was read that was never written, or was invalidated.
    UnwrittenData,
    /// A flow was waited for inside a task that did not open it, or outside the task that did.
    WaitInsideTask,
    /// No worker can run a task, or no variant of its codelet applies.
    NoWorker,
    /// Tasks and tags wait for each other in a circle.
    TagCycle,
    /// Something waits for a tag that has no task and no notifier.
    TagUnreachable,
    /// The handles or the parameter given to a codelet are not those that it declares.
    SignatureMismatch,
    /// An argument is out of range.
    InvalidArgument,
    /// A setting or an environment variable has a bad value.
    InvalidSetting,
    /// Memory could not be allocated.
    OutOfMemory,
    /// A kernel is not valid, or a compiler refused it.
    Compile,
    /// An item of a kernel indexed out of bounds or divided an integer by zero.
    KernelFault,
    /// A kernel cannot be launched on this grid or with these arguments.
    InvalidLaunch,
    /// The checking interpreter found a data race or a read of unset shared memory.
    Hazard,
    /// A compiler, a library or a device is missing.
    Unavailable,
    /// A device failed, and its work or its data could not be moved elsewhere.
    Device,
    /// `ANABRANCH_DETERMINISTIC` is set, and this could give other bits on another run.
    Nondeterministic,
    /// Ranks disagree on a collective, or on the tasks submitted.
    RankMismatch,
    /// A rank failed, panicked or ended while another needed it.
    RankFailed,
    /// The flow was cancelled.
    Cancelled,
    /// The flow passed its deadline.
    TimedOut,
    /// The operating system refused a thread or a file.
    System,
    /// The program's own error, made with [`Error::other`].
    Other,
}

/// A failure, with the task, the data and the line of the program that it concerns.
#[derive(Clone)]
pub struct Error(Arc<Details>);

/// An [`Error`] being put together.
#[derive(Clone)]
pub struct Fault(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    task: Option<String>,
    location: Option<Line>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Details {
    fn inner_error(&self) -> Option<&Error> {
        self.source.as_ref()?.downcast_ref()
    }
}

impl Error {
    /// Wraps a program's own error, so that a flow's body can return it.
    pub fn other(error: impl Into<BoxError>) -> Self {
        let error = error.into();
        let fault = Fault::new(ErrorKind::Other, error.to_string());
        fault.caused_by(error).into()
    }

    /// For a library that refuses its caller's arguments. The error names the caller's line.
    #[track_caller]
    pub fn invalid_argument(message: impl Into<String>) -> Self {
        Fault::new(ErrorKind::InvalidArgument, message).at_caller()
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the task concerned, if there is one and it has a name.
    pub fn task_name(&self) -> Option<&str> {
        self.0.task.as_deref().filter(|name| !name.is_empty())
    }

    /// The call that submitted the task or made the mistake.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location.and_then(Line::in_rust)
    }

    /// For a library, whose own line would mislead: the same error, naming its caller's line instead.
    #[doc(hidden)]
    #[must_use]
    pub fn blaming(mut self, caller: &'static Location<'static>) -> Self {
        if self.location().is_some() {
            Arc::make_mut(&mut self.0).location = Some(Line::of(caller));
        }
        self
    }

    /// The same for clones, and different for any other error that is alive.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Fault {
    /// A fault with a one-line `message`. For a task, the message continues "task NAME".
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            task: None,
            location: None,
            source: None,
        }))
    }

    /// The fault of a task that returned `error`.
    pub fn task_failed(mut error: BoxError) -> Self {
        // In a recursion of flows, the levels between this and the innermost would only repeat it.
        if let Some(Error(nested)) = error.downcast_ref()
            && let (ErrorKind::TaskFailed, Some(innermost)) = (nested.kind, nested.inner_error())
        {
            error = Box::new(innermost.clone());
        }
        Self::new(ErrorKind::TaskFailed, format!("failed: {error}")).caused_by(error)
    }

    pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let text = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        let message = text.map_or("panicked".into(), |text| format!("panicked: {text}"));
        // Dropping a payload can panic in turn, and that must not end a worker.
        let dropped = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(payload)));
        std::mem::forget(dropped);
        Self::new(ErrorKind::TaskPanicked, message)
    }

    /// Adds the underlying error.
    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Finishes the error, blaming the caller's line.
    #[track_caller]
    pub fn at_caller(mut self) -> Error {
        self.0.location = Some(Line::caller());
        self.into()
    }

    pub(crate) fn of_task(mut self, origin: &Origin) -> Error {
        self.0.task = Some(origin.name.as_str().to_owned());
        self.0.location = Some(origin.location);
        self.into()
    }

    /// Puts the subject of the sentence before a message written for a task.
    pub fn of_host(mut self) -> Self {
        self.0.message.insert_str(0, "the program ");
        self
    }

    /// The underlying error, if that came from a flow too.
    pub(crate) fn inner_error(&self) -> Option<&Error> {
        self.0.inner_error()
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }
}

/// Blames the calling line for a fault that would otherwise be a task's.
#[track_caller]
pub(crate) fn by_caller<T>(result: Result<T, Fault>) -> Result<T, Error> {
    match result {
        Ok(value) => Ok(value),
        Err(fault) => Err(fault.of_host().at_caller()),
    }
}

/// Unlike `eprintln!`, this does not panic if standard error is closed, or mix the lines of ranks.
pub(crate) fn warn(text: impl fmt::Display) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("warning: {text}\n").as_bytes());
}

#[doc(hidden)]
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self(fault.0.into())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.0.location {
            write!(f, "{location}: ")?;
        }
        match self.0.task.as_deref() {
            Some("") => write!(f, "a task ")?,
            Some(name) => write!(f, "task {name:?} ")?,
            None => {}
        }
        f.write_str(&self.0.message)
    }
}

// `main` prints a returned error with `Debug`, so that has to be readable too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.0.message, self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
