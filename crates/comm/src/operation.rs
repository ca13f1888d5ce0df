//! Operations in flight, and the call that each of them makes.

use std::pin::Pin;
use std::sync::atomic::AtomicU8;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use crate::array::{Array, Span};
use crate::bytes::Bytes;
use crate::callers::Caller;
use crate::communicator::Group;
use crate::endpoint::{Backoff, Channel, Limits, Message, Purpose, Transfer};
use crate::{Error, NoBlocking, Result};

static IS_INTERRUPTED: OnceLock<fn() -> bool> = OnceLock::new();

/// Has every blocking wait that lasts call `is_interrupted`, many times a second and on its own
/// thread. If that says so, the job fails. Only the first call of this counts.
pub fn interrupt_waits_with(is_interrupted: fn() -> bool) {
    IS_INTERRUPTED.get_or_init(|| is_interrupted);
}

/// A collective, a send or a receive, as a state machine. It does nothing until it is polled.
///
/// Dropping it unfinished fails the job, since the other ranks would wait for it in vain, and then
/// waits until the transport has let go of its memory.
#[must_use = "dropping an unfinished operation fails the job"]
pub struct Operation<'a, T> {
    group: Arc<Group>,
    name: &'static str,
    started: bool,
    steps: Option<Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>>,
}

impl<T> Operation<'_, T> {
    /// Goes as far as it can with what has arrived. It takes nothing in: call
    /// [`Communicator::progress`](crate::Communicator::progress) for that.
    ///
    /// # Panics
    /// If it has already given its result.
    pub fn poll(&mut self) -> Poll<Result<T>> {
        let steps = self.steps.as_mut().expect("the operation has finished");
        let admitted = match std::mem::replace(&mut self.started, true) {
            false => self.group.endpoint.check_job(),
            true => Ok(()),
        };
        let polled = match admitted {
            Ok(()) => steps.as_mut().poll(&mut Context::from_waker(Waker::noop())),
            Err(error) => Poll::Ready(Err(error)),
        };
        if polled.is_ready() {
            self.steps = None;
        }
        polled
    }

    /// Polls this operation alone, and makes progress, until it has finished.
    ///
    /// # Errors
    /// See the [crate's documentation](crate#errors).
    pub fn wait(mut self) -> Result<T> {
        if NoBlocking::is_in_force() {
            return Err(self.group.endpoint.fail(Error::invalid(format!(
                "{} would block while a flow on this thread communicates: call it after the flow, or \
                 in a flow that is not distributed submit it as a task or wait for all tasks first",
                self.name
            ))));
        }
        let mut backoff = Backoff::default();
        loop {
            if let Poll::Ready(result) = self.poll() {
                return result;
            }
            let endpoint = &self.group.endpoint;
            endpoint.progress_or_pause(&mut backoff);
            if IS_INTERRUPTED
                .get()
                .is_some_and(|ask| backoff.is_time_to_ask() && ask())
            {
                return Err(endpoint.fail_for("it was interrupted"));
            }
        }
    }
}

impl<T> Drop for Operation<'_, T> {
    fn drop(&mut self) {
        if self.steps.is_some() {
            self.group.endpoint.abandon(self.name);
        }
    }
}

impl<T> std::fmt::Debug for Operation<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Operation({})", self.name)
    }
}

/// A place in an order that other ranks count on.
pub(crate) struct Reservation(Option<GroupCall>);

impl Reservation {
    /// `name` says what is abandoned if it is dropped.
    pub fn new(group: Arc<Group>, channel: Channel, name: &'static str) -> Self {
        Self(Some(GroupCall {
            group,
            channel,
            name,
            caller: Caller::Main,
            flags: None,
        }))
    }

    #[inline]
    pub fn call(&mut self) -> &mut GroupCall {
        self.0.as_mut().expect("only `start` takes the call")
    }

    pub fn start<'a, T, F>(
        mut self,
        name: &'static str,
        steps: impl FnOnce(GroupCall) -> F,
    ) -> Operation<'a, T>
    where
        F: Future<Output = Result<T>> + Send + 'a,
    {
        let call = self.0.take().expect("only `start` takes the call");
        let group = call.group.clone();
        // Allocating first lets the compiler make the large state machine in its place.
        let steps: Box<F> = Box::write(Box::new_uninit(), steps(GroupCall { name, ..call }));
        Operation {
            group,
            name,
            started: false,
            steps: Some(Box::<F>::into_pin(steps)),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(call) = &self.0 {
            call.group.endpoint.abandon(call.name);
        }
    }
}

/// One operation's messages to and from the members of its group. Between two members they are
/// received in the order in which they were sent.
pub(crate) struct GroupCall {
    pub group: Arc<Group>,
    pub channel: Channel,
    pub name: &'static str,
    pub caller: Caller,
    pub flags: Option<Arc<AtomicU8>>,
}

impl GroupCall {
    /// This rank's number in the group.
    pub fn me(&self) -> usize {
        self.group.me
    }

    pub fn size(&self) -> usize {
        self.group.ranks.len()
    }

    /// A member's number in the world.
    pub fn rank(&self, member: usize) -> usize {
        self.group.ranks[member]
    }

    pub fn limits(&self) -> Limits {
        self.group.endpoint.limits
    }

    /// Fails the job with an error that the other members cannot know of.
    pub fn or_fail<T>(&self, result: Result<T>) -> Result<T> {
        self.group.endpoint.or_fail(result)
    }

    fn purpose(&self, member: usize) -> Purpose {
        Purpose {
            peer: self.rank(member),
            name: self.name,
            sequence: self.channel.sequence,
        }
    }

    #[inline]
    pub fn send<'a>(&'a self, to: usize, message: Span<'a>) -> Result<Transfer<'a>> {
        (self.group.endpoint).send(self.purpose(to), self.channel, message)
    }

    /// Waits for the next message to be announced, and starts to receive it.
    pub async fn receive<'a>(&'a self, from: usize, into: Span<'a>) -> Result<Transfer<'a>> {
        let (endpoint, purpose) = (&self.group.endpoint, self.purpose(from));
        let message = endpoint.next(purpose, self.channel).await?;
        endpoint.accept(purpose, message, into)
    }

    /// The next message, whatever its length.
    pub async fn receive_bytes(&self, from: usize) -> Result<Bytes> {
        let endpoint = &self.group.endpoint;
        match endpoint.next(self.purpose(from), self.channel).await? {
            Message::Inline(bytes) => Ok(bytes),
            // Boxed, so that short messages do not pay for its state.
            message => Box::pin(self.collect(from, message)).await,
        }
    }

    async fn collect(&self, from: usize, message: Message) -> Result<Bytes> {
        let bytes = self.or_fail(Array::scratch(message.len()))?;
        let transfer = (self.group.endpoint).accept(self.purpose(from), message, bytes.span())?;
        transfer.done().await?;
        Ok(Bytes::copy_of(bytes.as_bytes()))
    }
}
