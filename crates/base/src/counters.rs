//! Totals of what the process has done, by which a user sees whether work stays on a device.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Threads count in different cache lines, or tiny launches would wait for each other.
const SHARDS: usize = 64;

/// One of the totals.
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    /// Kernels that were started, on the host or on a device.
    Launches,
    /// Kernels that a compiler built, because the cache lacked them.
    Compiles,
    /// Times that a thread of the host blocked on a device.
    DeviceWaits,
    /// Of arrays, from the host or from another device.
    BytesToDevice,
    /// Of arrays, to the host or to another device.
    BytesFromDevice,
    /// Of arrays, between two places in one device's memory.
    BytesWithinDevice,
    /// To other ranks.
    BytesSent,
}

#[repr(align(128))]
struct Shard([AtomicU64; Counter::ALL.len()]);

static TOTALS: [Shard; SHARDS] = [const { Shard([const { AtomicU64::new(0) }; _]) }; _];

impl Counter {
    /// Each with its name.
    pub const ALL: [(Self, &'static str); 7] = [
        (Self::Launches, "launches"),
        (Self::Compiles, "compiles"),
        (Self::DeviceWaits, "device_waits"),
        (Self::BytesToDevice, "bytes_to_device"),
        (Self::BytesFromDevice, "bytes_from_device"),
        (Self::BytesWithinDevice, "bytes_within_device"),
        (Self::BytesSent, "bytes_sent"),
    ];

    /// Counts `amount` more.
    #[inline]
    pub fn add(self, amount: usize) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        TOTALS[SHARD.with(|shard| *shard)].0[self as usize].fetch_add(amount as u64, Relaxed);
    }

    /// Since the process started.
    pub fn total(self) -> u64 {
        let shards = TOTALS.iter();
        (shards.map(|shard| shard.0[self as usize].load(Relaxed))).sum()
    }
}
