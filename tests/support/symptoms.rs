//! What a sidecar and its operator's own port say about a fault.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::sidecar::SAMPLE;
use crate::{Report, Sidecar, eventually_within, require};

#[derive(Clone, Copy)]
pub struct Pace {
    /// Only bounds how long a failing test takes.
    pub wait_limit: Duration,
    /// Time enough for the sidecar to act on what it can see.
    pub margin: Duration,
}

/// One row of the table of faults.
#[derive(Clone, Copy)]
pub struct Symptoms<'a> {
    /// Every error that is reported. The first is timed.
    pub errors: &'a [&'a str],
    pub port: &'a str,
    pub restart: bool,
}

impl<'a> Symptoms<'a> {
    /// A fault that the operator's own port does not show.
    pub const fn hidden(errors: &'a [&'a str]) -> Self {
        Self { errors, port: "200", restart: false }
    }

    pub const fn unsafe_to_restart(errors: &'a [&'a str], port: &'a str) -> Self {
        Self { errors, port, restart: false }
    }

    pub const fn safe_to_restart(errors: &'a [&'a str], port: &'a str) -> Self {
        Self { errors, port, restart: true }
    }

    /// Waits for these symptoms of a fault that began at `since`. `ask_port` gives the answer of the operator's port.
    ///
    /// Returns `/statusz`, and the cells of the fault's row that follow its name.
    #[track_caller]
    pub fn observe(
        self,
        sidecar: &Sidecar,
        ask_port: impl Fn() -> String,
        since: Instant,
        pace: Pace,
    ) -> (Report, String) {
        let Self { errors, port, restart } = self;
        let (mut unready, mut dead) = (None, None);
        let mut wanted = errors.to_vec();
        wanted.sort_unstable();
        let port_agrees = || require(ask_port(), |seen| seen == port);
        let report = eventually_within(pace.wait_limit, &errors.join(" and "), || {
            std::thread::sleep(SAMPLE);
            let (ready, live) = (sidecar.get("/readyz"), sidecar.get("/livez"));
            assert!(restart || live.status == 200, "{live}");
            unready = unready.or((ready.status == 500 && ready.body.contains(errors[0])).then(|| since.elapsed()));
            dead = dead.or((restart && live.status == 500).then(|| since.elapsed()));
            if unready.is_none() || restart && dead.is_none() {
                return Err(format!("{ready}\n{live}"));
            }
            let report = sidecar.statusz();
            let mut found = report.errors();
            found.sort_unstable();
            if found != wanted {
                return Err(format!("{:#}", report["findings"]));
            }
            port_agrees().map(|_| report)
        });
        if !restart {
            sidecar.keeps_passing(&["/livez"], pace.margin);
            eventually_within(pace.wait_limit, "the operator's port", port_agrees);
        }
        let seconds = |span: Duration| format!("{:.0} s", span.as_secs_f64());
        let livez = dead.map_or("passes".into(), |span| format!("fails after {}", seconds(span)));
        (report, format!("{} | {} | {port} | {livez}", errors.join(", "), seconds(unready.unwrap())))
    }
}

/// Asserts that a field of the error with this reason has these words.
#[track_caller]
pub fn assert_says(report: &Report, reason: &str, field: &str, words: &str) {
    let is_wanted = |finding: &&Value| finding["reason"] == reason && finding["severity"] == "error";
    let finding = report.list("findings").iter().find(is_wanted).unwrap();
    assert!(finding[field].as_str().unwrap().contains(words), "no `{words}` in the {field} of {finding:#}");
}
