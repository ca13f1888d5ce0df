//! Making sure that a rank's threads call collectives in the same order as those of other ranks.
//!
//! Collectives are paired by their order alone, so two threads that race for a communicator would
//! swap their data. Threads have no names that ranks share, except for the *main* one. So:
//!
//! - Ranks compare whether the main thread makes a call, as they compare the call itself.
//! - Other threads may only follow one another in the order in which they were started, which is the
//!   same on every rank. A thread is refused if it already ran when the one before it first called.
//!
//! If two ranks differ in their order of threads, one of them thus gets an error, at the latest when
//! the second of those threads calls. The list of threads comes from Linux's `/proc`.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The thread that makes a call.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Caller {
    Main,
    Other,
}

/// The latest thread other than the main one that has used a communicator.
#[derive(Default)]
pub(crate) struct Callers(Mutex<Option<Latest>>);

struct Latest {
    thread: u32,
    /// The threads that ran when it first called.
    rivals: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Thread {
    Main,
    Other(u32),
}

thread_local! {
    static THREAD: Cell<Thread> = Cell::new(identify().unwrap_or(Thread::Main));
}

/// For a thread that plays a whole rank.
pub(crate) fn become_main_thread() {
    THREAD.set(Thread::Main);
}

fn identify() -> Option<Thread> {
    let link = std::fs::read_link("/proc/thread-self").ok()?;
    let (process, thread) = link.to_str()?.split_once("/task/")?;
    Some(match process == thread {
        true => Thread::Main,
        false => Thread::Other(thread.parse().ok()?),
    })
}

fn running_threads() -> Vec<u32> {
    let entries = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    numbers.collect()
}

impl Callers {
    /// `None` if the program has said that it orders its calls itself.
    pub fn unless_trusted() -> Option<Self> {
        let is_trusted = std::env::var_os("ANABRANCH_CALLERS").is_some_and(|value| value == "any");
        (!is_trusted).then(Self::default)
    }

    /// Notes a call by this thread.
    #[inline]
    pub fn admit(&self) -> Result<Caller> {
        match THREAD.get() {
            Thread::Main => Ok(Caller::Main),
            Thread::Other(thread) => self.admit_other(thread).map(|()| Caller::Other),
        }
    }

    fn admit_other(&self, thread: u32) -> Result {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*latest {
            Some(latest) if latest.thread == thread => {}
            Some(latest) if latest.rivals.contains(&thread) => {
                return Err(Error::invalid(format!(
                    "two threads that run side by side use one communicator, so the ranks may pair \
                     the wrong calls: {ADVICE}"
                )));
            }
            _ => {
                let rivals = running_threads();
                *latest = Some(Latest { thread, rivals });
            }
        }
        Ok(())
    }
}

pub(crate) const ADVICE: &str = "communicate on one thread, or make a communicator for each with \
    `group` before they start. If the program itself keeps the calls in one order, set \
    ANABRANCH_CALLERS=any";

impl std::fmt::Display for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Main => "on its main thread",
            Self::Other => "on another thread",
        })
    }
}
