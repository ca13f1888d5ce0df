//! What a signal does to a command: its hidden files go, and then it ends or saves its work.

use std::ffi::c_int;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use anabranch_base::draft::Hidden;
use signal_hook::consts::signal::*;
use signal_hook::iterator::{Handle, Signals};
use signal_hook::low_level::emulate_default_handler;

/// What people, shells and batch systems end a process with.
const ENDING: [c_int; 8] = [
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2,
];

static WATCHER: OnceLock<Handle> = OnceLock::new();
/// Whether the next signal only asks the command to stop.
static IS_PUT_OFF: AtomicBool = AtomicBool::new(false);
static HAS_COME: AtomicBool = AtomicBool::new(false);
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Starts the thread that answers signals. One that is ignored, as under `nohup`, stays so.
pub(crate) fn watch() -> io::Result<&'static Handle> {
    if let Some(watcher) = WATCHER.get() {
        return Ok(watcher);
    }
    Hidden::keep_list();
    // Once SIGXFSZ is caught, a write past `ulimit -f` fails as one to a full disk does.
    let caught = ENDING.into_iter().chain([SIGXFSZ]);
    let mut signals = Signals::new(caught.filter(|&signal| has_default_action(signal)))?;
    let watcher = signals.handle();
    let serve = move || (signals.forever().filter(|&signal| signal != SIGXFSZ)).for_each(answer);
    let thread = std::thread::Builder::new().name("signals".into());
    thread.spawn(serve)?;
    Ok(WATCHER.get_or_init(|| watcher))
}

fn answer(signal: c_int) {
    let is_put_off = IS_PUT_OFF.swap(false, SeqCst);
    if is_put_off {
        SIGNAL.store(signal, SeqCst);
        HAS_COME.store(true, SeqCst);
    }
    // Even then they go at once, since a launcher soon follows its signal with SIGKILL.
    Hidden::remove_all(|| {
        if !is_put_off {
            // It fails only for a signal that it does not know.
            let _ = emulate_default_handler(signal);
        }
    });
}

#[allow(unsafe_code, reason = "no safe call tells a signal's action")]
fn has_default_action(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
    }
}

/// Lets a command save its work, or tell its other ranks, before a signal ends it.
pub(crate) struct Interruption(());

impl Interruption {
    /// A second signal ends the process at once.
    pub fn catch() -> io::Result<Self> {
        IS_PUT_OFF.store(true, SeqCst);
        // A script's background jobs ignore SIGINT, yet it has to be able to stop these.
        watch()?.add_signal(SIGINT)?;
        Ok(Self(()))
    }

    pub fn flag(&self) -> &AtomicBool {
        &HAS_COME
    }

    /// Dies of the signal if there was one, so that a shell's loop ends too. Later ones act at once.
    pub fn pass_on(self) {
        IS_PUT_OFF.store(false, SeqCst);
        if HAS_COME.load(SeqCst) {
            answer(SIGNAL.load(SeqCst));
        }
    }
}
