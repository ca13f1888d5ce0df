//! Tasks that follow another to its device, and share its temporary.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use super::mock::{Mock, lend};
use super::{runtime, stated_candidates, submit};
use crate::device::{Device, DeviceInfo, Queueing, Report};
use crate::place::Work;
use crate::policy::{HOST, Scheduler};
use crate::{Access, Datum, Failure, Fault, Lease, Mode, Room, Running, Temporary};

const BYTES: usize = 100;

#[derive(Default)]
struct Shared {
    /// No task is queued while the test has it.
    gate: RwLock<()>,
    on_host: AtomicUsize,
    on_device: AtomicUsize,
}

/// Either of two tasks, of which the first offers its temporary to the second.
#[derive(Clone)]
struct Half {
    is_first: bool,
    offered: Arc<Mutex<Option<Temporary>>>,
    shared: Arc<Shared>,
    mock: Arc<Mock>,
}

impl Work for Half {
    fn prepare(&mut self, _: usize, _: Option<&DeviceInfo>) -> Result<(), Failure> {
        drop(self.shared.gate.read());
        Ok(())
    }

    fn run_on_host(&mut self, _: usize, _: &mut Running<'_>) -> Result<(), Fault> {
        self.shared.on_host.fetch_add(1, SeqCst);
        Ok(())
    }

    fn room(&self, _: usize) -> Room {
        Room {
            temporaries: self.is_first.then_some(BYTES).into_iter().collect(),
            ..Room::default()
        }
    }

    fn queue(&mut self, _: usize, lease: &Lease<'_>, to: &mut Queueing<'_>) -> Result<(), Failure> {
        let mut offered = self.offered.lock().unwrap();
        let memory = match &*offered {
            None if self.is_first => lend(offered.insert(lease.keep(0)).allocation()),
            Some(temporary) if lease.share(temporary) => lend(temporary.allocation()),
            _ => return Err(Failure::too_early()),
        };
        (self.mock).launch(to.stream, Duration::ZERO, move || drop(memory));
        self.shared.on_device.fetch_add(1, SeqCst);
        Ok(())
    }

    fn end_on_device(
        &mut self,
        _: usize,
        _: &dyn Device,
        _: Option<&Report>,
    ) -> Result<(), Failure> {
        *self.offered.lock().unwrap() = None;
        Ok(())
    }
}

/// Runs 20 pairs in a row, and counts the tasks on the host and on the device.
fn pairs(seconds: &[(usize, f64)], mock: &Arc<Mock>) -> [usize; 2] {
    let runtime = runtime(Scheduler::Auto, Some(3 * BYTES), std::slice::from_ref(mock));
    let (mut flow, shared) = (runtime.flow().unwrap(), Arc::<Shared>::default());
    let access = [Access::new(flow.register(Datum::default()), Mode::Update)];
    let first = stated_candidates(seconds);
    let second = first.follower(|| runtime.device_set(Vec::new)).unwrap();
    let closed = shared.gate.write();
    for _ in 0..20 {
        let offered = Arc::default();
        for (is_first, candidates) in [(true, &first), (false, &second)] {
            let half = Half {
                is_first,
                offered: Arc::clone(&offered),
                shared: shared.clone(),
                mock: mock.clone(),
            };
            submit(&mut flow, &access, candidates, half);
        }
    }
    drop(closed);
    flow.wait_all().unwrap();
    [&shared.on_host, &shared.on_device].map(|count| count.load(SeqCst))
}

/// The mock ends the process if memory is freed while a kernel is queued on it.
#[test]
fn a_shared_temporary_lasts_and_counts_against_the_limit_until_both_tasks_have_ended() {
    let mock = Mock::new(0);
    // Each first task is long enough for an event of its own, and so ends before the second.
    let [on_host, on_device] = pairs(&[(1, 3e-3)], &mock);
    assert!(on_host + on_device == 40 && on_device > 20, "{on_device}");
    assert_eq!(mock.peak.load(SeqCst), 3 * BYTES);
    assert_eq!(mock.allocated.load(SeqCst), 0);
}

#[test]
fn a_follower_stays_on_the_host_with_its_predecessor() {
    assert_eq!(pairs(&[(HOST, 1e-5), (1, 1.0)], &Mock::new(0)), [40, 0]);
}
