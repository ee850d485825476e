//! Decides when the probes must pass in spite of findings, because failing them takes the webhook down.
//!
//! A Service drops a pod that is not Ready, unless it has `publishNotReadyAddresses`. The operator's account may not be
//! able to read that field, so we find out by trying: we pass the probes, and see whether the webhook comes back.

use std::time::{Duration, Instant};

use super::WebhookSample;

const SAMPLES_BEFORE_TRIAL: u32 = 3;
/// Enough for the kubelet to run both probes, for the Service to follow, and for one more dry run.
const TRIAL_LENGTH: Duration = Duration::from_secs(45);
/// A second cause may have spoiled the trial. Once that is fixed, only another trial can bring the webhook back.
const WAIT_AFTER_TRIAL: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadinessSuspension {
    /// The probes follow the findings. `samples` in a row have suggested that this harms the webhook.
    Off { samples: u32 },
    /// The probes pass, to see whether the webhook comes back.
    Trial { since: Instant },
    /// It did not, so the probes follow the findings again.
    TrialFailed { at: Instant, operator_was_up: bool },
    /// It did, so they pass for the rest of the sidecar's life.
    Permanent,
}

impl Default for ReadinessSuspension {
    fn default() -> Self {
        Self::Off { samples: 0 }
    }
}

impl ReadinessSuspension {
    /// Whether `/readyz` and `/startupz` pass whatever the findings are.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Trial { .. } | Self::Permanent)
    }

    pub(super) fn record(&mut self, sample: &WebhookSample, was_reached: bool, operator_is_up: bool, now: Instant) {
        *self = match *self {
            Self::Permanent => Self::Permanent,
            // Even a certificate error shows that connections now arrive. Were the probes to fail again, the API
            // server could never see a good certificate.
            Self::Trial { .. } if was_reached => Self::Permanent,
            Self::Trial { since } if now < since + TRIAL_LENGTH => Self::Trial { since },
            Self::Trial { .. } => Self::TrialFailed { at: now, operator_was_up: operator_is_up },
            Self::TrialFailed { at, operator_was_up } => {
                // While the operator is down, its own probes keep the pod unready, whatever ours say.
                let operator_came_up = operator_is_up && !operator_was_up;
                let may_retry = was_reached || operator_came_up || now >= at + WAIT_AFTER_TRIAL;
                if may_retry { Self::default() } else { *self }
            }
            Self::Off { .. } if !sample.answers_on_loopback => Self::default(),
            Self::Off { samples } if samples + 1 < SAMPLES_BEFORE_TRIAL => Self::Off { samples: samples + 1 },
            Self::Off { .. } => Self::Trial { since: now },
        };
    }
}
