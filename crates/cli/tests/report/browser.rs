//! Opens a report in headless Chromium and runs a script on it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::Folder;

const PROGRAMS: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
    "--dump-dom",
];
/// Only so that a page that hangs fails its test.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Browser(PathBuf);

impl Browser {
    /// Says so if there is none.
    pub fn find() -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&path)
            .flat_map(|folder| PROGRAMS.map(|program| folder.join(program)))
            .find(|program| program.is_file());
        if found.is_none() {
            // The test harness would hide a `println!`.
            let notice = b"\nskipped: a page test, as Chromium is not on PATH\n";
            io::stdout().write_all(notice).unwrap();
        }
        found.map(Self)
    }

    /// Reports on the folder's trace, and returns what `script` returns on that page. The script
    /// can use the functions of `probe.js`.
    pub fn evaluate(&self, folder: &Folder, script: &str) -> Value {
        folder.report(&[]);
        self.evaluate_page(folder, script)
    }

    /// The same, for the `run.html` that is there already.
    pub fn evaluate_page(&self, folder: &Folder, script: &str) -> Value {
        let probe = format!("<head><script>{}</script>", include_str!("probe.js"));
        let page = folder.read("run.html").replacen("<head>", &probe, 1);
        let page = format!("{page}<script>answer(() => {{ {script} }})</script>");
        fs::write(folder.path("probed.html"), page).unwrap();

        let document = self.load(folder);
        let answer = (document.split_once("<answer>"))
            .and_then(|(_, rest)| rest.split_once("</answer>"))
            .unwrap_or_else(|| panic!("no answer: {}", folder.read("log")));
        let mut answer: Value = serde_json::from_str(answer.0).unwrap();
        assert_eq!(answer["problems"], Value::Array(Vec::new()));
        answer["value"].take()
    }

    fn load(&self, folder: &Folder) -> String {
        let mut browser = Command::new(&self.0)
            .args(FLAGS)
            .args(is_root(folder).then_some("--no-sandbox"))
            .arg(format!(
                "--user-data-dir={}",
                folder.path("profile").display()
            ))
            .arg(folder.path("probed.html"))
            .stdin(Stdio::null())
            .stdout(File::create(folder.path("document")).unwrap())
            .stderr(File::create(folder.path("log")).unwrap())
            .spawn()
            .unwrap();
        let started = Instant::now();
        while browser.try_wait().unwrap().is_none() {
            if started.elapsed() > PATIENCE {
                browser.kill().unwrap();
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        folder.read("document")
    }
}

/// Chromium's sandbox does not start as root. The owner of a new file tells who we are.
#[cfg(unix)]
fn is_root(folder: &Folder) -> bool {
    use std::os::unix::fs::MetadataExt;
    folder.path("probed.html").metadata().unwrap().uid() == 0
}

#[cfg(not(unix))]
fn is_root(_: &Folder) -> bool {
    false
}
