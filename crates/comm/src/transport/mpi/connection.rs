//! The transport over one MPI communicator.
//!
//! Ownership: all connections call MPI under one lock, which is all that `MPI_THREAD_SERIALIZED`
//! asks. No call waits for another rank while it holds the lock, except to start and to end MPI. We
//! use a duplicate of the communicator that we are given, and finalise MPI only if we initialised it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use slab::Slab;

use super::abi::{self, Constants, Functions, Handle, YieldSwitch};
use super::{Abi, Library, ancestors, cray};
use crate::array::Span;
use crate::endpoint::Backoff;
use crate::error::report;
use crate::transport::{Claim, Lane, Token, Transport};
use crate::{Error, ErrorKind, Result};

const LETTER_TAG: c_int = 0;
const PIECE_TAG: c_int = 1;

static IN_MPI: Mutex<()> = Mutex::new(());
static IS_FINALISING: AtomicBool = AtomicBool::new(false);

/// Tells whether the application has finalised MPI. Any thread may ask.
#[derive(Clone, Copy)]
pub(crate) struct Liveness(unsafe extern "C" fn(*mut c_int) -> c_int);

impl Liveness {
    pub fn is_finalised(self) -> bool {
        let mut finalised = 0;
        // SAFETY: `MPI_Finalized` may be called at any time.
        unsafe { self.0(&mut finalised) };
        finalised != 0
    }
}

pub(crate) type Joined = (Box<dyn Transport>, Liveness);

struct Api<H> {
    functions: Functions<H>,
    constants: Constants<H>,
    yield_switch: Option<YieldSwitch>,
}

/// Calls a function of `$api`, and turns its code into a result.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        match $api.exclusively(|| ($api.functions.$function)($($argument),*)) {
            0 => Ok(()),
            code => Err($api.error(stringify!($function), code)),
        }
    };
}

impl<H: Handle> Api<H> {
    /// Runs `call` while no other of our threads is in MPI.
    #[inline]
    fn exclusively<T>(&self, call: impl FnOnce() -> T) -> T {
        let _alone = IN_MPI.lock().unwrap_or_else(PoisonError::into_inner);
        // With more ranks than cores Open MPI yields in every poll, which beside a busy process
        // costs a time slice each. Our waits share the cores by themselves.
        let yielding = self.yield_switch.filter(|switch| switch(false));
        let result = call();
        yielding.map(|switch| switch(true));
        result
    }

    #[cold]
    fn error(&self, function: &str, code: c_int) -> Error {
        // SAFETY: the buffer is as long as any library needs.
        let describe = |text, len| unsafe { (self.functions.error_string)(code, text, len) };
        let text = self.exclusively(|| abi::text(describe));
        let message = format!("MPI failed in {function}: {}", text.replace('\n', "; "));
        Error::new(ErrorKind::System, message)
    }
}

struct Connection<H> {
    api: Api<H>,
    communicator: H,
    rank: usize,
    size: usize,
    initialised_here: bool,
    /// The application chose a thread level at which only its main thread may call.
    main_thread_only: bool,
    requests: Vec<H>,
    /// One for each of `requests`.
    tokens: Vec<Token>,
    indices: Vec<c_int>,
    claimed: Slab<H>,
}

/// Initialises MPI unless the application has, and connects to all its ranks.
pub(super) fn join_world(library: &Library, abi: Abi) -> Result<Joined> {
    // SAFETY: no handle is given.
    unsafe { join(library, abi, None) }
}

/// Connects to the ranks of the `foreign` communicator, or else of the world.
///
/// # Safety
/// `foreign` must be the bits of an intracommunicator of this library.
pub(super) unsafe fn join(library: &Library, abi: Abi, foreign: Option<usize>) -> Result<Joined> {
    // SAFETY: the caller promises the same.
    unsafe {
        match abi {
            Abi::Mpich(constants) => join_with(library, constants, foreign.map(|h| h as c_int)),
            Abi::Pointers(constants) => join_with(library, constants, foreign),
        }
    }
}

/// # Safety
/// As for [`join`].
unsafe fn join_with<H: Handle>(
    library: &Library,
    constants: Constants<H>,
    foreign: Option<H>,
) -> Result<Joined> {
    // SAFETY: `identify` found that the library's handles have the type of these constants.
    let functions = unsafe { Functions::load(library) }?;
    let liveness = Liveness(functions.finalized);
    let unavailable = |message| Err(Error::new(ErrorKind::Unavailable, message));
    if liveness.is_finalised() {
        return unavailable("the application has already finalised MPI");
    }
    let communicator = foreign.unwrap_or(constants.world);
    let api = Api {
        functions,
        constants,
        yield_switch: library.yield_switch(),
    };
    let (mut initialised, mut level) = (0, 0);
    // SAFETY: the pointers are to live integers, and MPI is initialised at most once.
    unsafe {
        call!(api, initialized(&mut initialised))?;
        if initialised == 0 && foreign.is_some() {
            return unavailable("the application has not initialised MPI");
        } else if initialised == 0 {
            cray::require_gtl(library)?;
            let wanted = api.constants.thread_serialized;
            call!(api, init_thread(null_mut(), null_mut(), wanted, &mut level))?;
        }
    }
    // SAFETY: MPI is initialised, and this is its world or what the caller vouches for.
    let connection = unsafe { Connection::adopt(api, communicator, initialised == 0) }?;
    connection.leave_before_finalising()?;
    ancestors::mark_as_rank();
    Ok((Box::new(connection), liveness))
}

impl<H: Handle> Connection<H> {
    /// Collective over `foreign`, which is left as it is.
    ///
    /// # Safety
    /// MPI must be initialised, and `foreign` must be one of its intracommunicators.
    unsafe fn adopt(api: Api<H>, foreign: H, initialised_here: bool) -> Result<Self> {
        let mut level = 0;
        // SAFETY: MPI is initialised.
        unsafe { call!(api, query_thread(&mut level)) }?;
        let mut connection = Self {
            main_thread_only: level < api.constants.thread_serialized,
            api,
            communicator: H::default(),
            rank: 0,
            size: 0,
            initialised_here,
            requests: Vec::new(),
            tokens: Vec::new(),
            indices: Vec::new(),
            claimed: Slab::new(),
        };
        let (api, mut ours, mut rank, mut size) = (connection.api()?, H::default(), 0, 0);
        // SAFETY: the caller vouches for `foreign`, and the pointers are to live values.
        unsafe {
            let (mut request, mut done, mut backoff) = (H::default(), 0, Backoff::default());
            call!(api, comm_idup(foreign, &raw mut ours, &mut request))?;
            while done == 0 {
                backoff.pause(true);
                call!(api, test(&mut request, &mut done, api.constants.no_status))?;
            }
            call!(api, set_errhandler(ours, api.constants.errors_return))?;
            call!(api, comm_rank(ours, &mut rank))?;
            call!(api, comm_size(ours, &mut size))?;
        }
        (connection.communicator, connection.rank) = (ours, rank as usize);
        connection.size = size as usize;
        Ok(connection)
    }

    /// `MPI_Finalize` starts by deleting the attributes of `MPI_COMM_SELF`. That is the last chance to
    /// tell ranks that wait for this one, if the application finalises.
    fn leave_before_finalising(&self) -> Result {
        let (api, mut key) = (self.api()?, 0);
        // SAFETY: these are the standard's signatures, and the pointer is to a live integer.
        unsafe {
            call!(api, create_keyval(copy::<H>, delete::<H>, &mut key, 0))?;
            call!(api, set_attr(api.constants.alone, key, 0))
        }
    }

    /// The functions, if this thread may call them.
    #[inline]
    fn api(&self) -> Result<&Api<H>> {
        match self.main_thread_only {
            false => Ok(&self.api),
            true => self.api_on_main_thread(),
        }
    }

    fn api_on_main_thread(&self) -> Result<&Api<H>> {
        let mut allowed = 0;
        // SAFETY: any thread may ask this.
        unsafe { call!(self.api, is_thread_main(&mut allowed)) }?;
        let message = "MPI was initialised for its main thread only, but another one communicates: \
                       ask for MPI_THREAD_SERIALIZED";
        let refused = || Error::new(ErrorKind::System, message);
        (allowed != 0).then_some(&self.api).ok_or_else(refused)
    }

    #[inline]
    fn start(&mut self, token: Token, start: impl FnOnce(&Api<H>, &mut H) -> Result) -> Result {
        let mut request = H::default();
        start(self.api()?, &mut request)?;
        self.requests.push(request);
        self.tokens.push(token);
        Ok(())
    }

    /// The newest request, if it has completed. This is faster than testing a list of one.
    #[inline]
    fn take_newest(&mut self) -> Result<Option<Token>> {
        let (request, mut done) = (self.requests.last_mut().map(std::ptr::from_mut), 0);
        if let (api, Some(request)) = (self.api()?, request) {
            // SAFETY: the pointers are to live values.
            unsafe { call!(api, test(request, &mut done, api.constants.no_status)) }?;
        }
        if done == 0 {
            return Ok(None);
        }
        self.requests.pop();
        Ok(self.tokens.pop())
    }
}

extern "C" fn copy<H>(_: H, _: c_int, _: usize, _: usize, _: usize, keep: &mut c_int) -> c_int {
    *keep = 0;
    0
}

extern "C" fn delete<H>(_: H, _: c_int, _: usize, _: usize) -> c_int {
    IS_FINALISING.store(true, Relaxed);
    crate::exit::leave(0);
    0
}

fn count(bytes: Span<'_>) -> c_int {
    c_int::try_from(bytes.len()).expect("pieces fit a 32-bit count")
}

impl<H: Handle> Transport for Connection<H> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn is_bound_to_main_thread(&self) -> bool {
        self.main_thread_only
    }

    unsafe fn send(
        &mut self,
        to: usize,
        lane: Lane,
        bytes: Span<'_>,
        token: Token,
    ) -> Result<bool> {
        let (start, len, to, ours) = (bytes.start(), count(bytes), to as c_int, self.communicator);
        let byte = self.api.constants.byte;
        // SAFETY: the caller keeps the bytes until the request completes.
        self.start(token, |api, request| unsafe {
            match lane {
                Lane::Letter => call!(api, isend(start, len, byte, to, LETTER_TAG, ours, request)),
                Lane::Notice => call!(api, issend(start, len, byte, to, LETTER_TAG, ours, request)),
                Lane::Piece => call!(api, isend(start, len, byte, to, PIECE_TAG, ours, request)),
            }
        })?;
        // The request exists whatever this says, so an error must not be returned.
        Ok(lane == Lane::Letter && self.take_newest().is_ok_and(|token| token.is_some()))
    }

    unsafe fn receive_letter(&mut self, bytes: Span<'_>, token: Token) -> Result {
        let (start, len, ours) = (bytes.start(), count(bytes), self.communicator);
        let (byte, any) = (self.api.constants.byte, self.api.constants.any_source);
        // SAFETY: the caller keeps the bytes until the request completes or is cancelled.
        self.start(token, |api, request| unsafe {
            call!(api, irecv(start, len, byte, any, LETTER_TAG, ours, request))
        })
    }

    fn claim(&mut self, from: usize) -> Result<Option<Claim>> {
        let (api, from, ours) = (self.api()?, from as c_int, self.communicator);
        let (mut found, mut message, ignore) = (0, H::default(), api.constants.no_status);
        // SAFETY: the pointers are to live values.
        unsafe {
            call!(
                api,
                improbe(from, PIECE_TAG, ours, &mut found, &mut message, ignore)
            )
        }?;
        Ok((found != 0).then(|| Claim(self.claimed.insert(message))))
    }

    unsafe fn receive_piece(&mut self, claim: Claim, bytes: Span<'_>, token: Token) -> Result {
        let (start, len, mut message) = (bytes.start(), count(bytes), self.claimed.remove(claim.0));
        // SAFETY: the message is received once, and the caller keeps the bytes until then.
        self.start(token, |api, request| unsafe {
            call!(
                api,
                imrecv(start, len, api.constants.byte, &mut message, request)
            )
        })
    }

    fn barrier(&mut self, token: Token) -> Result {
        let ours = self.communicator;
        // SAFETY: the communicator is live.
        self.start(token, |api, request| unsafe {
            call!(api, ibarrier(ours, request))
        })
    }

    fn completed(&mut self, tokens: &mut Vec<Token>) -> Result {
        if self.requests.len() == 1 {
            return self.take_newest().map(|token| tokens.extend(token));
        }
        self.indices.resize(self.requests.len(), 0);
        let (len, mut done) = (self.requests.len() as c_int, 0);
        let (requests, indices) = (self.requests.as_mut_ptr(), self.indices.as_mut_ptr());
        let (api, ignore) = (self.api()?, self.api.constants.no_status);
        // SAFETY: both arrays have `len` entries.
        let outcome = unsafe { call!(api, testsome(len, requests, &mut done, indices, ignore)) };
        // Requests that failed are listed too, and their memory is free again.
        let done = &mut self.indices[..done.clamp(0, len) as usize];
        done.sort_unstable();
        for &index in done.iter().rev() {
            self.requests.swap_remove(index as usize);
            tokens.push(self.tokens.swap_remove(index as usize));
        }
        outcome
    }

    fn finish(&mut self) {
        if self.api().is_err() {
            return;
        }
        let functions = &self.api.functions;
        // SAFETY: the only live request is a receive, and nothing calls MPI after this.
        self.api.exclusively(|| unsafe {
            for mut request in self.requests.drain(..) {
                (functions.cancel)(&mut request);
                (functions.wait)(&mut request, self.api.constants.no_status);
            }
            (functions.comm_free)(&mut self.communicator);
            if self.initialised_here && !IS_FINALISING.load(Relaxed) {
                (functions.finalize)();
            }
        });
    }

    fn abort(&mut self, cause: &Error) {
        report("error", format_args!("ending the job: {cause}"));
        // A launcher may drop output that it has not yet forwarded.
        std::thread::sleep(std::time::Duration::from_millis(100));
        // SAFETY: the world is live. Should the call return, the process must still not go on.
        unsafe {
            let _ = call!(self.api, abort(self.api.constants.world, 1));
            libc::_exit(1)
        }
    }
}
