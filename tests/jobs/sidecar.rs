//! Asking the sidecar in the operator's pod.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use test_support::node::eventually;
use test_support::{Report, require};

use crate::install::Install;

impl Install {
    /// The body of a successful answer, such as that of `/metrics`.
    pub fn ask_sidecar(&self, path: &str) -> Result<String, String> {
        let pod = self.pod();
        let address = pod["status"]["podIP"].as_str().ok_or("the pod has no address")?;
        self.node.fetch(&format!("http://{address}:8086{path}"))
    }

    /// Whether a probe such as `/readyz` passes. Asserts that the sidecar answers.
    #[track_caller]
    pub fn passes(&self, probe: &str) -> bool {
        let answer = self.ask_sidecar(probe);
        assert!(answer.as_ref().err().is_none_or(|error| error.contains("HTTP/1.1 500")), "{probe}: {answer:?}");
        answer.is_ok()
    }

    pub fn try_statusz(&self) -> Result<Report, String> {
        Ok(Report::parse(&self.ask_sidecar("/statusz")?).unwrap())
    }

    /// Waits for a `/statusz` that meets the condition.
    #[track_caller]
    pub fn until_status(&self, what: &str, condition: impl Fn(&Report) -> bool) -> Report {
        eventually(what, || require(self.try_statusz()?, &condition).map_err(|status| status["findings"].to_string()))
    }

    /// Reads `/statusz` once a second while `work` runs. A sidecar that does not answer gives no sample.
    pub fn samples_during(&self, work: impl FnOnce()) -> Vec<Report> {
        let mut samples = Vec::new();
        repeat_during(Duration::from_secs(1), || samples.extend(self.try_statusz()), work);
        samples
    }

    /// The next `count` samples, a second apart.
    pub fn samples(&self, count: usize) -> Vec<Report> {
        let sample = |_| {
            thread::sleep(Duration::from_secs(1));
            self.try_statusz().unwrap()
        };
        (0..count).map(sample).collect()
    }
}

/// Calls `sample` on another thread, with a pause before each call, while `work` runs.
pub fn repeat_during(pause: Duration, mut sample: impl FnMut() + Send, work: impl FnOnce()) {
    let (working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                sample();
            }
        });
        // Moved here, so that a panic in `work` also ends the sampler.
        let _working = working;
        work();
    });
}
