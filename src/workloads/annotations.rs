//! The annotations that `serve --publish` puts on a resource, for Argo CD, Flux and Karmada to read.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{
    Cause, Judgement, Verdict,
    time::{Millis, format_time, parse_time},
};

/// How long a verdict that rests on evidence stays valid. It is renewed halfway.
pub const EXPIRES_AFTER: Millis = 300_000;

/// All are plain strings, because none of the three tools can parse JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotations {
    /// The stamp of the object that was judged. A reader believes the rest only while the object still has it.
    #[serde(rename = "operator-probe/judged")]
    pub stamp: String,
    /// The verdict, its cause and our own summary. It never has the job's error text.
    #[serde(rename = "operator-probe/verdict")]
    pub verdict: String,
    #[serde(rename = "operator-probe/argocd")]
    pub argocd: String,
    #[serde(rename = "operator-probe/kstatus")]
    pub kstatus: String,
    #[serde(rename = "operator-probe/karmada")]
    pub karmada: String,
    /// Set if `verdict` and `argocd` rest on something that the stamp does not cover. In a patch, `None` removes it.
    #[serde(rename = "operator-probe/expires")]
    pub expires: Option<String>,
}

impl Annotations {
    /// `judgement` uses all that we know, and `by_status` only the object itself.
    ///
    /// Flux and Karmada cannot let an annotation expire, so their words come from the object alone.
    pub fn new(stamp: &str, judgement: &Judgement, by_status: &Judgement, now: Millis) -> Self {
        let Judgement { verdict, cause, summary, .. } = judgement;
        let rests_on_evidence = (verdict, cause) != (&by_status.verdict, &by_status.cause);
        // Evidence never moves a job, but it may show that moving it would not help.
        let should_stay = by_status.karmada() || judgement.karmada();
        Self {
            stamp: stamp.into(),
            verdict: match cause {
                // Its summary depends on what has been listed so far, and would cost a write at each start.
                _ if verdict.is_good() => verdict.as_str().into(),
                Cause::None => format!("{}: {summary}", verdict.as_str()),
                _ => format!("{} (cause: {}): {summary}", verdict.as_str(), cause.as_str()),
            },
            argocd: judgement.argocd().into(),
            kstatus: by_status.kstatus().into(),
            karmada: should_stay.to_string(),
            expires: rests_on_evidence.then(|| format_time(now + EXPIRES_AFTER)).flatten(),
        }
    }

    /// Whether they say Degraded or Failed.
    pub fn is_bad(&self) -> bool {
        [Verdict::Degraded, Verdict::Failed].iter().any(|bad| self.verdict.starts_with(bad.as_str()))
    }

    /// An expiry that is no time counts as past.
    pub fn expiry(&self) -> Option<Millis> {
        self.expires.as_deref().map(|text| parse_time(text).unwrap_or_default())
    }

    /// A hash of all but the time of expiry, so that no copy has to be kept for each resource.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let Self { stamp, verdict, argocd, kstatus, karmada, expires } = self;
        ([stamp, verdict, argocd, kstatus, karmada], expires.is_some()).hash(&mut hasher);
        hasher.finish()
    }
}
