//! A progress bar on standard error, if that is a terminal and the work takes a while.

use std::fmt::Display;
use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows no bar at all.
const DELAY: Duration = Duration::from_millis(400);
const STEPS: f64 = 1000.0;
const TEMPLATE: &str = "{msg:<25} {wide_bar} {percent:>3}%  {elapsed}";

/// Dropping it clears the line.
pub(crate) struct Bar(Option<Live>);

struct Live {
    bar: ProgressBar,
    stop: Sender<()>,
    ticker: JoinHandle<()>,
}

impl Bar {
    pub(crate) fn start(is_wanted: bool) -> Self {
        let is_shown = is_wanted && std::io::stderr().is_terminal();
        Self(is_shown.then(Live::start).flatten())
    }

    pub(crate) fn show(&self, stage: impl Display, fraction: f64) {
        if let Some(Live { bar, .. }) = &self.0 {
            if fraction == 0.0 {
                bar.set_message(stage.to_string());
            }
            bar.set_position((fraction * STEPS) as u64);
        }
    }
}

impl Live {
    fn start() -> Option<Self> {
        let bar = ProgressBar::with_draw_target(Some(STEPS as u64), ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(TEMPLATE).ok()?)
            .with_message("reading");
        let ((stop, stopped), shown) = (mpsc::channel(), bar.clone());
        let ticker = thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                if shown.is_hidden() {
                    shown.set_draw_target(ProgressDrawTarget::stderr());
                }
                shown.tick();
            }
        });
        let ticker = ticker.ok()?;
        Some(Self { bar, stop, ticker })
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some(Live { bar, stop, ticker }) = self.0.take() {
            drop(stop);
            // A bar that failed is not worth failing the run for.
            let _ = ticker.join();
            bar.finish_and_clear();
        }
    }
}
