//! Safe calls that must not lead a copy astray.

use std::sync::Arc;

use super::mock::Mock;
use super::runtime;
use crate::policy::Scheduler;
use crate::{Datum, ElementType, ErrorKind, Region, Residence, Storage};

fn array(length: usize, residence: Option<Arc<Residence>>) -> Datum {
    let storage = Arc::new(Storage::lazy(length));
    // SAFETY: nothing else has the storage.
    #[allow(unsafe_code)]
    let region = Some(unsafe { Region::new(storage, ElementType::U8, &[length], &[1]) });
    Datum {
        region,
        residence,
        ..Datum::default()
    }
}

#[test]
#[should_panic = "a residence serves one array"]
fn a_residence_is_refused_for_a_second_array() {
    let (runtime, residence) = (
        runtime(Scheduler::Auto, None, &[Mock::new(0)]),
        Arc::<Residence>::default(),
    );
    for length in [8, 4096] {
        let mut flow = runtime.flow().unwrap();
        let array = flow.register(array(length, Some(residence.clone())));
        flow.prefetch(array, 1).unwrap();
    }
}

#[test]
fn a_prefetch_to_a_memory_that_does_not_exist_is_an_error() {
    let mut flow = runtime(Scheduler::Auto, None, &[Mock::new(0)])
        .flow()
        .unwrap();
    let array = flow.register(array(8, None));
    assert_eq!(
        flow.prefetch(array, 2).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
}
