//! Leaving MPI jobs when the process exits or the application finalises MPI, however the program got there.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::Communicator;
use crate::in_process::panic_text;
use crate::transport::mpi::Liveness;

/// What Rust exits with when `main` panics.
const PANIC_STATUS: c_int = 101;

/// A panic may yet be caught, so it is only noted.
static LAST_PANIC: Mutex<Option<String>> = Mutex::new(None);
static JOINED: Mutex<Vec<JoinedWorld>> = Mutex::new(Vec::new());

struct JoinedWorld {
    world: Communicator,
    liveness: Liveness,
    /// The one that joined, since a forked child inherits exit handlers.
    process: u32,
}

impl JoinedWorld {
    /// Unless it is the parent process's, or MPI has been finalised.
    fn live(&self) -> Option<&Communicator> {
        let is_ours = self.process == std::process::id() && !self.liveness.is_finalised();
        is_ours.then_some(&self.world)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn close_at_exit(world: Communicator, liveness: Liveness) {
    static WATCH: Once = Once::new();
    let process = std::process::id();
    lock(&JOINED).push(JoinedWorld {
        world,
        liveness,
        process,
    });
    WATCH.call_once(watch_exit);
}

fn watch_exit() {
    if !std::thread::panicking() {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            let place = info
                .location()
                .map_or(String::new(), |at| format!(" at {at}"));
            let text = format!("panicked{place}: {}", panic_text(info.payload()));
            *lock(&LAST_PANIC) = Some(text);
            previous(info);
        }));
    }
    register();
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn register() {
    use std::ffi::c_void;
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        leave(status);
    }
    // SAFETY: this is glibc's signature, and the handler ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// Here the status is not known, so the others learn only that this rank has ended.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn register() {
    extern "C" fn handler() {
        leave(0);
    }
    // SAFETY: the handler is a plain function.
    unsafe { libc::atexit(handler) };
}

/// Fails every MPI job that this process has joined, as [`Communicator::fail`] does.
pub fn fail_all(cause: impl Display) {
    let worlds = Vec::from_iter(lock(&JOINED).iter().filter_map(JoinedWorld::live).cloned());
    worlds.iter().for_each(|world| drop(world.fail(&cause)));
}

/// The latest job closes first, since the earliest may finalise MPI.
pub(crate) fn leave(status: c_int) {
    // They are never freed, since a transport that cannot be closed may still use its buffers.
    let joined = std::mem::take(&mut *lock(&JOINED)).leak();
    let worlds = joined.iter().filter_map(JoinedWorld::live);
    let mut endpoints: Vec<_> = worlds.map(Communicator::endpoint).collect();
    if endpoints.iter().any(|endpoint| endpoint.is_stuck()) {
        return;
    }
    let cause = match (status, lock(&LAST_PANIC).take()) {
        (0, _) => None,
        (PANIC_STATUS, Some(panic)) => Some(panic),
        _ => Some(format!("exited with status {status}")),
    };
    if let Some(cause) = cause {
        for endpoint in &endpoints {
            endpoint.fail_for(&cause);
        }
    }
    while let Some(latest) = endpoints.pop() {
        latest.close(&endpoints);
    }
}
