//! A user's own OpenCL C, CUDA or HIP. This only passes its caller's promises on.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anabranch_engine::{DeviceKind, ErrorKind, Runtime};
use anabranch_kernel::emit;
use anabranch_kernel::launch::Grid;

use super::executable::open_cache;
use super::{Chain, Device, Extent, Failure};
use crate::cache::Key;
use crate::driver::{Author, Driver, Entry, Launch, Raw};

/// A program in a vendor's language, and all that has been built from it.
pub struct Source {
    kind: DeviceKind,
    source: emit::Source,
    code: u64,
    members: Chain<Member>,
}

struct Member {
    device: Device,
    /// Empty after a failure, so that the next launch tries again.
    built: Mutex<Option<Built>>,
}

/// A [`Source`] that is ready to run on one device.
#[derive(Clone)]
pub struct Built {
    driver: &'static dyn Driver,
    entry: Arc<dyn Entry>,
    name: Arc<str>,
}

impl Source {
    /// For devices of one `kind`. In CUDA and HIP the function `entry` is `extern "C"`.
    pub fn new(kind: DeviceKind, text: impl Into<String>, entry: impl Into<String>) -> Self {
        let (text, entry_name) = (text.into(), entry.into());
        Self {
            kind,
            code: Key::new([&kind.to_string(), &text, &entry_name]).short(),
            source: emit::Source { entry_name, text },
            members: Chain::new(),
        }
    }

    /// The kind of device that it is for.
    pub fn kind(&self) -> DeviceKind {
        self.kind
    }

    /// The name of the function to launch.
    pub fn name(&self) -> &str {
        &self.source.entry_name
    }

    /// Changes with the text and the entry.
    pub fn code(&self) -> u64 {
        self.code
    }

    /// Compiles it for `device`, unless that has been done.
    pub fn build(&self, runtime: &Runtime, device: Device) -> Result<Built, Failure> {
        let unavailable = |why| Failure::new(self.name(), ErrorKind::Unavailable, why);
        let driver = (device.require(runtime).map_err(unavailable)?)
            .filter(|driver| driver.info().kind == self.kind)
            .ok_or_else(|| unavailable(format!("is for {}, not {device}", self.kind)))?;
        let member = self.members.find_or_add(
            |member| member.device == device,
            || Member {
                device,
                built: Mutex::new(None),
            },
        );
        let mut built = member.built.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(built) = &*built {
            return Ok(built.clone());
        }
        let entry = (driver.load(&self.source, Author::User, &open_cache(runtime)))
            .map_err(|error| Failure::of_device(self.name(), error))?;
        let made = Built {
            driver: &**driver,
            entry: entry.into(),
            name: self.name().into(),
        };
        Ok(built.insert(made).clone())
    }
}

impl Built {
    /// Queues a launch by groups behind the device's other kernels, and sleeps until it has ended.
    /// Gives the time that the device spent on it.
    ///
    /// # Safety
    ///
    /// `arguments` are those that the function takes, and its arrays are on this device. It touches
    /// nothing outside them, and nothing that others use meanwhile.
    pub unsafe fn run(&self, extent: Extent, arguments: &[Raw<'_>]) -> Result<Duration, Failure> {
        let grid = extent
            .grid()
            .map_err(|why| Failure::impossible(&self.name, why))?;
        let Grid::Groups { groups, size, .. } = grid else {
            return Err(Failure::impossible(
                &self.name,
                "it needs `groups`, not `forall`",
            ));
        };
        if groups.contains(&0) {
            return Ok(Duration::ZERO);
        }
        let launch = Launch {
            groups,
            size,
            arguments,
            report: None,
        };
        let ended = (launch.check_limits(self.driver, &*self.entry))
            // SAFETY: the caller promises the same.
            .and_then(|()| unsafe { self.entry.run(&launch) });
        (ended.map(|(time, _)| time)).map_err(|error| Failure::of_device(&self.name, error))
    }
}
