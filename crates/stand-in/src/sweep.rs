//! Runs a scenario once for each way in which its calls can fail.

use crate::{Counts, Drivers, Failure};

/// Starts the line that names a plan.
pub(crate) const PLAN: &str = "failing call";

impl Drivers {
    /// Runs `scenario` with nothing failing, and then with each of its calls failing in turn, in
    /// each way. Of a function's calls, at most `most` are tried, spread from first to last. Gives
    /// how many times each function did fail.
    ///
    /// `scenario` is told which kind of failure is planned. A test that fails names the plan.
    pub fn fail_each_call(&self, most: usize, mut scenario: impl FnMut(Option<Failure>)) -> Counts {
        self.reset();
        scenario(None);
        let mut failed = Counts::new();
        for (function, calls) in self.calls() {
            let tries = calls.min(most);
            for nth in (0..tries).map(|n| 1 + n * (calls - 1) / (tries - 1).max(1)) {
                for failure in ways(&function) {
                    eprintln!("{PLAN} {nth} of {function}: {failure:?}");
                    self.fail(&function, nth, failure);
                    scenario(Some(failure));
                    // Threads may make a scenario take another path.
                    if self.calls().get(&function) >= Some(&nth) {
                        *failed.entry(function.clone()).or_default() += 1;
                    }
                }
            }
        }
        self.reset();
        failed
    }
}

fn ways(function: &str) -> impl Iterator<Item = Failure> + use<> {
    let is_compiler = function.contains("rtc");
    let words = [
        "Alloc", "Malloc", "Create", "Retain", "LoadData", "Launch", "Enqueue",
    ];
    let allocates = words.iter().any(|word| function.contains(word));
    let ways = [
        Some(Failure::Once),
        (allocates && !is_compiler).then_some(Failure::NoMemory),
        (!is_compiler).then_some(Failure::Lost),
    ];
    ways.into_iter().flatten()
}
