//! Keeps a thread that has operations to poll from blocking on another.

use std::sync::Arc;

thread_local! {
    /// Each guard holds a clone.
    static GUARDS: Arc<()> = Arc::new(());
}

/// While this lasts, [`Operation::wait`](crate::Operation::wait) on its thread fails the job. Such a
/// wait polls nothing else, so a rank that needs one of the other operations first would never come.
#[derive(Debug)]
pub struct NoBlocking {
    _counted: Arc<()>,
}

impl NoBlocking {
    /// It may be dropped on any thread.
    pub fn on_this_thread() -> Self {
        let _counted = GUARDS.with(Arc::clone);
        Self { _counted }
    }

    pub(crate) fn is_in_force() -> bool {
        (GUARDS.try_with(|guards| Arc::strong_count(guards) > 1)).unwrap_or(false)
    }
}
