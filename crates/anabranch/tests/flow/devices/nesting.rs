//! Devices in flows that are opened inside tasks.

use anabranch::ndarray::{Array2, ArrayViewMut2};
use anabranch::{Error, Result, current_worker};

use super::*;
use crate::Log;

const FIRST: Device = Device::OpenCl(0);

fn add_ones(runtime: &Runtime, sum: ArrayViewMut2<u32>) -> Result {
    let ones = Array2::<u32>::ones((8, 8));
    runtime.flow(|f| {
        let arguments = (f.array(sum), f.array(&ones), 1);
        f.launch(blend_kernel().forall((8, 8)).on(FIRST), arguments);
        Ok(())
    })
}

#[test]
fn a_task_between_kernels_runs_its_own_on_the_same_device() {
    let Some(builder) = builder() else { return };
    let (runtime, ones) = (builder.build().unwrap(), Array2::<u32>::ones((8, 8)));
    let (mut sum, callbacks) = (Array2::<u32>::zeros((32, 8)), Log::default());
    let on_done = |_: Result<(), &Error>| {
        let mut own = Array2::zeros((8, 8));
        let refused = add_ones(&runtime, own.view_mut()).unwrap_err();
        callbacks.add((current_worker(), Some(refused.kind())));
    };
    let flow = runtime.flow(|f| {
        let (sum, ones) = (f.array(&mut sum), f.array(&ones));
        for part in f.split(sum, 4)? {
            let launch = || blend_kernel().forall((8, 8)).on(FIRST);
            f.with().on_done(on_done).launch(launch(), (part, ones, 1));
            f.try_task(part.update(), |part| Ok(add_ones(&runtime, part)?));
            f.launch(launch(), (part, ones, 1));
        }
        Ok(())
    });
    flow.unwrap();
    assert_eq!(sum, Array2::from_elem((32, 8), 3));
    assert_eq!(
        callbacks.entries(),
        [(Some(0), Some(anabranch::ErrorKind::WaitInsideTask)); 4]
    );
}
