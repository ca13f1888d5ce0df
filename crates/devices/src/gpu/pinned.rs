//! Arrays of the host whose pages are locked, so that a GPU copies them with no buffer between.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use anabranch_engine::device::{Rows, Side};

use super::api::{REGISTER_PORTABLE, Word};
use super::context::{Context, Object};
use crate::lock;

/// The ends of the arrays that all GPUs of one maker can reach, by their starts.
#[derive(Default)]
pub(super) struct PinnedArrays(Mutex<BTreeMap<Word, Word>>);

/// One of them.
pub(super) struct Pin {
    all: &'static PinnedArrays,
    registration: Object,
}

impl PinnedArrays {
    /// Whether one array holds all of `rows`, which lie on this `side` of the host's address.
    pub fn holds(&self, address: *const u8, side: Side, rows: Rows) -> bool {
        let first = address.addr() + side.offset;
        let end = first + (rows.count - 1) * side.pitch + rows.width;
        (lock(&self.0).range(..=first).next_back()).is_some_and(|(_, &last)| end <= last)
    }
}

impl Pin {
    /// # Safety
    /// As for `Device::pin`.
    pub unsafe fn new(context: &Arc<Context>, start: *mut u8, bytes: usize) -> Option<Self> {
        if !can_pin() {
            return None;
        }
        let (api, address) = (context.api, start.expose_provenance());
        // SAFETY: the calls are a pair, and the caller vouches for the bytes.
        let registration = unsafe {
            let register = |raw: *mut Word| {
                *raw = address;
                (api.calls.register)(address, bytes, REGISTER_PORTABLE)
            };
            context
                .enter()
                .ok()?
                .object(register, api.calls.unregister)
                .ok()?
        };
        keep_across_fork(start, bytes);
        lock(&api.pinned.0).insert(address, address + bytes);
        let all = &api.pinned;
        Some(Self { all, registration })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        lock(&self.all.0).remove(&self.registration.raw);
    }
}

/// Whether a process keeps its locked pages when it forks. Under WSL and before Linux 5.12, its next
/// write may move it to new pages, while the GPU goes on copying the old ones.
pub fn can_pin() -> bool {
    static RELEASE: LazyLock<Option<String>> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/osrelease").ok());
    cfg!(not(target_os = "linux")) || RELEASE.as_deref().is_some_and(keeps_locked_pages)
}

fn keeps_locked_pages(release: &str) -> bool {
    let numbers = release.split(['.', '-']).map(|n| n.parse().unwrap_or(0));
    numbers.take(2).ge([5, 12]) && !release.contains("microsoft")
}

/// A driver may keep locked pages from a child of `fork`, which would crash on reading the array.
#[cfg(target_os = "linux")]
fn keep_across_fork(start: *mut u8, bytes: usize) {
    // SAFETY: the first call takes any name, and the advice changes no contents.
    unsafe {
        let before = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(
            start.wrapping_sub(before).cast(),
            before + bytes,
            libc::MADV_DOFORK,
        );
    }
}

#[cfg(not(target_os = "linux"))]
fn keep_across_fork(_: *mut u8, _: usize) {}

#[test]
fn only_a_recent_linux_outside_wsl_keeps_locked_pages() {
    let releases = [
        "6.8.0-45-generic",
        "5.14.0-427.el9.x86_64",
        "5.4.0-150-generic",
        "4.18.0-553.el8",
        "6.6.87.2-microsoft-standard-WSL2",
    ];
    let expected = [true, true, false, false, false];
    assert_eq!(releases.map(keeps_locked_pages), expected);
}
