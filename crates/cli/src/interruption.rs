//! Putting off Ctrl-C until a command has saved its work, or removed its drafts.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

#[derive(Default)]
pub(crate) struct Interruption {
    has_come: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
}

impl Interruption {
    /// A second signal ends the process at once.
    pub fn catch() -> io::Result<Self> {
        let caught = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, caught.has_come.clone())?;
            flag::register_usize(signal, caught.signal.clone(), signal as usize)?;
            flag::register(signal, caught.has_come.clone())?;
        }
        Ok(caught)
    }

    pub fn flag(&self) -> &AtomicBool {
        &self.has_come
    }

    /// Dies of the signal if there was one, so that a shell's loop ends too. Later ones act at once.
    pub fn pass_on(self) -> io::Result<()> {
        if self.has_come.swap(true, Ordering::SeqCst) {
            low_level::emulate_default_handler(self.signal.load(Ordering::SeqCst) as i32)?;
        }
        Ok(())
    }
}
