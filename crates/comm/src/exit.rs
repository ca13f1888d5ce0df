//! Leaving an MPI job when the process exits, however the program got there.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::Communicator;
use crate::in_process::panic_text;
use crate::transport::mpi::Liveness;

/// What Rust exits with when `main` panics.
const PANIC_STATUS: c_int = 101;

/// With the process that joined, since a forked child inherits exit handlers.
static JOB: OnceLock<(Communicator, Liveness, u32)> = OnceLock::new();
/// A panic may yet be caught, so it is only noted.
static LAST_PANIC: Mutex<Option<String>> = Mutex::new(None);

pub(crate) fn close_at_exit(world: Communicator, liveness: Liveness) {
    JOB.get_or_init(|| (world, liveness, std::process::id()));
    if !std::thread::panicking() {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            let place = info
                .location()
                .map_or(String::new(), |at| format!(" at {at}"));
            let text = format!("panicked{place}: {}", panic_text(info.payload()));
            *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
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

fn leave(status: c_int) {
    let Some((world, liveness, process)) = JOB.get() else {
        return;
    };
    if *process != std::process::id() || liveness.is_finalised() || world.endpoint().is_stuck() {
        return;
    }
    let panic = LAST_PANIC
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take();
    match (status, panic) {
        (0, _) => {}
        (PANIC_STATUS, Some(panic)) => drop(world.fail(panic)),
        _ => drop(world.fail(format_args!("exited with status {status}"))),
    }
    world.endpoint().close();
}
