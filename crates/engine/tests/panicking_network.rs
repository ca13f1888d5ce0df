//! A panic in a wait must not let a flow end while its tasks are unfinished.
#![cfg(not(loom))]

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;
use std::task::Poll;

use anabranch_engine::ranks::Network;
use anabranch_engine::{Config, Fault, Runtime, TaskOptions};

struct Broken;

impl Network for Broken {
    fn identity(&self) -> usize {
        0
    }

    fn progress(&self) -> Result<u64, Fault> {
        panic!("broken")
    }

    fn fail(&self, _: &dyn std::fmt::Display) {}

    fn forbid_blocking(&self) -> Box<dyn Send> {
        Box::new(())
    }
}

#[test]
fn a_flow_that_cannot_wait_for_its_tasks_ends_the_process() {
    const CHILD: &str = "PANICKING_NETWORK_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let mut flow = Runtime::new(Config::default()).unwrap().flow().unwrap();
        let (network, mut options): (Arc<dyn Network>, _) =
            (Arc::new(Broken), TaskOptions::new(""));
        let body = flow.communicate(&network, &mut options, || Ok(Box::new(|| Poll::Pending)));
        flow.submit(&[], options, body);
        return;
    }
    // A core file, if the system writes one, goes away with the folder.
    let folder = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.env(CHILD, "1").current_dir(&folder).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot wait for its tasks"));
}
