//! What only the untyped flow can do with nesting: flows that move between threads.
#![cfg(not(loom))]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use anabranch_engine::{Config, ErrorKind, Flow, Runtime, TaskOptions};

fn runtime(threads: usize) -> Runtime {
    let config = Config {
        threads: Some(threads),
        ..Config::default()
    };
    Runtime::new(config).unwrap()
}

fn submit_on(worker: usize, flow: &mut Flow, body: impl FnOnce() + Send + 'static) {
    let mut options = TaskOptions::new("");
    options.set_worker(worker);
    flow.submit(&[], options, |_| {
        body();
        Ok(())
    });
}

/// Calls `body` in a task on worker 1, and returns its result once the flow has ended.
fn in_task<R: Send + 'static>(body: impl FnOnce(Runtime) -> R + Send + 'static) -> R {
    let (runtime, (send, result)) = (runtime(2), mpsc::channel());
    let mut flow = runtime.flow().unwrap();
    submit_on(1, &mut flow, move || send.send(body(runtime)).unwrap());
    flow.wait_all().unwrap();
    result.recv().unwrap()
}

#[test]
fn a_task_cannot_wait_for_the_flow_that_it_belongs_to() {
    let (flow, (send, kinds)) = (runtime(2).flow().unwrap(), mpsc::channel());
    let flow = Arc::new(Mutex::new(flow));
    let own = flow.clone();
    submit_on(1, &mut flow.lock().unwrap(), move || {
        let waited = own.lock().unwrap().wait_all();
        drop(own);
        send.send(waited.unwrap_err().kind()).unwrap();
    });
    assert_eq!(kinds.recv(), Ok(ErrorKind::WaitInsideTask));
    flow.lock().unwrap().wait_all().unwrap();
}

#[test]
fn a_task_cannot_open_a_flow_that_is_to_be_distributed() {
    let refusal = in_task(|runtime| runtime.outermost_flow().err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::WaitInsideTask);
}

#[test]
fn a_flow_that_outlives_its_task_refuses_waits_and_still_ends() {
    let (send, ran) = mpsc::channel();
    let mut flow = in_task(|runtime| runtime.flow().unwrap());
    submit_on(0, &mut flow, move || send.send(()).unwrap());
    assert_eq!(
        flow.wait_all().unwrap_err().kind(),
        ErrorKind::WaitInsideTask
    );
    drop(flow);
    assert_eq!(ran.try_recv(), Ok(()));
}

#[test]
fn a_task_can_drop_its_own_runtime_and_another() {
    in_task(|own| {
        let mut flow = runtime(3).flow().unwrap();
        submit_on(0, &mut flow, || drop(own));
    });
}

#[test]
fn workers_find_the_tasks_of_thousands_of_open_flows() {
    let (runtime, (send, ran)) = (runtime(3), mpsc::channel());
    let mut flows = Vec::from_iter((0..5000).map(|_| runtime.flow().unwrap()));
    let count = Arc::new(AtomicUsize::new(0));
    // In the first round each flow is found alone, and in the second all have work at once.
    for batch in [1, flows.len()] {
        for flows in flows.chunks_mut(batch) {
            for flow in &mut *flows {
                let (send, count) = (send.clone(), count.clone());
                flow.submit(&[], TaskOptions::new(""), move |_| {
                    count.fetch_add(1, SeqCst);
                    send.send(()).unwrap();
                    Ok(())
                });
            }
            flows.iter().for_each(|_| ran.recv().unwrap());
        }
    }
    assert_eq!(count.load(SeqCst), 10_000);
}
