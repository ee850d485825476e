//! Whether each probe passes. Nothing else decides that.

use super::{finding::Finding, report::Report};
use crate::text::truncated_join;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Live,
    Ready,
    Startup,
}

impl Probe {
    /// The named checks that the report decides, in the order in which the probe lists them.
    pub fn checks(self) -> &'static [&'static str] {
        match self {
            Self::Live => &["operator"],
            Self::Ready | Self::Startup => &["rbac", "namespaces", "watches", "operator"],
        }
    }

    /// Whether this finding fails the probe. `/livez` goes by [`Report::livez_failure`] instead.
    pub fn is_failed_by(self, finding: &Finding) -> bool {
        match self {
            Self::Live => false,
            Self::Ready => finding.is_error(),
            Self::Startup => finding.is_error() && finding.reason.fails_startup(),
        }
    }
}

impl Report {
    pub fn passes(&self, probe: Probe) -> bool {
        probe.checks().iter().all(|check| self.failure(probe, check).is_none())
    }

    pub fn is_ready(&self) -> bool {
        self.passes(Probe::Ready)
    }

    /// Why one named check of a probe fails, if it does.
    pub fn failure(&self, probe: Probe, check: &str) -> Option<String> {
        match probe {
            Probe::Live => return self.livez_failure.clone(),
            _ if self.readiness_is_suspended => return None,
            Probe::Startup if self.started => return None,
            Probe::Startup | Probe::Ready => {}
        }
        // Before the first pass, a request that fails within the grace is the reason for the wait.
        let delays_first_pass = |finding: &Finding| !self.first_pass_done && finding.reason.is_inconclusive();
        let of_this_check = self.findings.iter().filter(|finding| finding.check == check);
        let causes = of_this_check.filter(|finding| probe.is_failed_by(finding) || delays_first_pass(finding));
        let headlines = truncated_join(causes.map(Finding::headline), 3, " | ");
        if !headlines.is_empty() {
            return Some(headlines);
        }

        if check == "operator" {
            let is_starting = probe == Probe::Ready && self.operator_is_starting;
            return is_starting.then(|| "Starting: the operator's own health port has not answered yet".into());
        }
        // A startup probe that has not passed yet must fail in some check, even with no finding to name.
        let has_no_cause = probe == Probe::Startup
            && check == "watches"
            && !self.findings.iter().any(|finding| probe.is_failed_by(finding));
        (!self.first_pass_done || has_no_cause).then(|| "Starting: the first full pass is not over".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::finding::{Reason, Severity};

    #[test]
    fn which_probes_a_report_passes() {
        let running = || Report { first_pass_done: true, started: true, ..Report::default() };
        let with = |reason, severity| Report {
            findings: vec![Finding::new(reason, severity, "summary".into(), "fix")],
            ..running()
        };
        // The report, and whether it passes /livez, /readyz and /startupz.
        let table = [
            (Report::default(), [true, false, false]),
            (running(), [true, true, true]),
            (Report { operator_is_starting: true, ..running() }, [true, false, true]),
            (with(Reason::Denied, Severity::Warning), [true, true, true]),
            (with(Reason::Denied, Severity::Error), [true, false, true]),
            (Report { started: false, ..with(Reason::Denied, Severity::Error) }, [true, false, false]),
            (
                Report { started: false, readiness_is_suspended: true, ..with(Reason::Denied, Severity::Error) },
                [true, true, true],
            ),
            (with(Reason::OperatorDown, Severity::Error), [true, false, true]),
            (
                Report { livez_failure: Some("down".into()), ..with(Reason::OperatorDown, Severity::Error) },
                [false, false, true],
            ),
        ];
        for (report, expected) in table {
            assert_eq!(
                [Probe::Live, Probe::Ready, Probe::Startup].map(|probe| report.passes(probe)),
                expected,
                "{report:?}"
            );
        }
    }
}
