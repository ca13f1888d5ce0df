//! Where a task may run: kinds of device, and the memories that a runtime has of them.

use anabranch_devices::blas;
use anabranch_devices::launch::Device;
use anabranch_engine::place::DeviceSet;
use anabranch_engine::policy::HOST;
use anabranch_engine::{DeviceKind, Runtime};

use super::{Catalog, costs};

/// A set of [`DeviceKind`]s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kinds(u8);

/// A set of the engine's memories.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Places(pub(super) u64);

impl Kinds {
    /// Every kind.
    pub const ALL: Self = Self(u8::MAX);
    pub(crate) const CPU: Self = Self::of(&[DeviceKind::Cpu]);

    /// The set of these.
    pub const fn of(kinds: &[DeviceKind]) -> Self {
        match kinds {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    /// Those that are in both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub(crate) fn has(self, kind: DeviceKind) -> bool {
        self.0 >> kind as u8 & 1 == 1
    }

    /// This rank's memories of these kinds. Asking for a device has the runtime look for them.
    pub(crate) fn places(self, runtime: &Runtime) -> Places {
        let host = u64::from(self.has(DeviceKind::Cpu));
        if self.0 & !Self::CPU.0 == 0 {
            return Places(host);
        }
        let all = device_set(runtime);
        let devices = (all.devices()).filter(|&(memory, d)| self.has(d.kind) && all.is_own(memory));
        Places(devices.fold(host, |set, (memory, _)| set | 1 << memory))
    }
}

impl std::fmt::Display for Kinds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let all = [DeviceKind::Cpu].iter().chain(DeviceKind::DEVICES);
        f.debug_list()
            .entries(all.filter(|&&k| self.has(k)))
            .finish()
    }
}

impl Places {
    pub(crate) const HOST: Self = Self(1 << HOST);
    pub(crate) const NONE: Self = Self(0);

    /// The memory in which `device` runs, if the runtime has it.
    pub(crate) fn of(device: Device, runtime: &Runtime) -> Self {
        if device.kind() == DeviceKind::Cpu {
            return Self::HOST;
        }
        let found = (device_set(runtime).devices()).find(|(_, info)| Device::of(info) == device);
        found.map_or(Self::NONE, |(memory, _)| Self(1 << memory))
    }

    pub(crate) fn devices(self) -> Self {
        Self(self.0 & !Self::HOST.0)
    }

    /// Those of its devices that may use their vendor's BLAS.
    pub(crate) fn with_blas(self, runtime: &Runtime) -> Self {
        let has_it = |&memory: &usize| blas::is_offered(runtime, device_set(runtime).info(memory));
        let memories = self.devices().memories().filter(has_it);
        Self(memories.fold(0, |set, memory| set | 1 << memory))
    }

    pub(crate) fn first(self) -> Self {
        Self(self.0 & self.0.wrapping_neg())
    }

    pub(crate) fn memories(self) -> impl Iterator<Item = usize> {
        let end = (u64::BITS - self.0.leading_zeros()) as usize;
        (0..end).filter(move |memory| self.0 >> memory & 1 == 1)
    }
}

/// The number of the memory in which `device` runs, if `runtime` has that device.
pub fn memory_of(device: Device, runtime: &Runtime) -> Option<usize> {
    Places::of(device, runtime).memories().next()
}

/// Whether `ANABRANCH_DEVICES` lets the host run what a device could.
pub(crate) fn wants_host(runtime: &Runtime) -> bool {
    (runtime.device_kinds()).is_none_or(|kinds| kinds.contains(&DeviceKind::Cpu))
}

pub(crate) fn kind_of(memory: usize, runtime: &Runtime) -> DeviceKind {
    match memory {
        HOST => DeviceKind::Cpu,
        _ => device_set(runtime).info(memory).kind,
    }
}

pub(crate) fn device_set(runtime: &Runtime) -> &DeviceSet {
    runtime.device_set(|| {
        let attach = |(device, is_own)| costs::attach(device, is_own, &Catalog::of(runtime).store);
        let found = anabranch_devices::discover(runtime);
        found.into_iter().map(attach).collect()
    })
}
