//! Parses a chain of Java exceptions, and sums it up in one line.

use serde_json::Value;

use crate::text::one_line;

const LINE_LENGTH: usize = 300;
/// The operator's and Flink's own wrappers, whose names add nothing to their messages.
const WRAPPERS: &[&str] = &[
    "DeploymentFailedException",
    "ReconciliationException",
    "RecoveryFailureException",
    "SerializedThrowable",
    "UpgradeFailureException",
    "ValidationException",
];

/// One exception of the chain.
pub struct JavaException<'a> {
    pub class: &'a str,
    pub message: &'a str,
    pub reason: &'a str,
}

impl<'a> JavaException<'a> {
    pub fn plain(text: &'a str) -> Self {
        let (class, message) =
            text.split_once(": ").filter(|(class, _)| is_exception_class(class)).unwrap_or(("", text));
        Self { class, message, reason: "" }
    }

    /// The exceptions of an error in JSON, outermost first.
    /// The operator lists only two causes, so a stack trace, if there is one, supplies the root.
    pub fn chain(json: &'a Value) -> Vec<Self> {
        let text = |value: &'a Value| value.as_str().unwrap_or_default();
        let exception = |json: &'a Value| Self {
            class: text(&json["type"]),
            message: text(&json["message"]),
            reason: text(&json["additionalMetadata"]["reason"]),
        };
        let listed = [json].into_iter().chain(json["throwableList"].as_array().into_iter().flatten());
        let mut chain: Vec<_> = listed.map(exception).collect();
        let traced = text(&json["stackTrace"]).lines().filter_map(|line| line.strip_prefix("Caused by: "));
        chain.extend(traced.skip(chain.len() - 1).map(Self::plain));
        chain
    }

    /// The innermost class that it names, without its package, and the message that goes with it.
    /// The message has no stack trace, and none of the Kubernetes client's wrapping.
    pub fn innermost(&self) -> (&'a str, String) {
        let mut text = self.message.rsplit("Caused by: ").next().unwrap_or_default();
        for tail in [". Received status: ", "\n\tat "] {
            text = text.split(tail).next().unwrap_or_default();
        }
        let mut class = self.class;
        while let Some((named, rest)) = text.split_once(": ").filter(|(named, _)| is_exception_class(named)) {
            class = named;
            text = rest;
        }
        if is_exception_class(text.trim()) {
            (class, text) = (text.trim(), "");
        }
        text = text.split_once(". Message: ").map_or(text, |(_, message)| message);
        (class.rsplit('.').next().unwrap_or_default(), one_line(text, usize::MAX))
    }
}

/// Whether a word looks like the name of a Java exception class.
pub fn is_exception_class(word: &str) -> bool {
    let is_qualified = word.contains('.') && (word.ends_with("Error") || word.ends_with("Throwable"));
    (word.ends_with("Exception") || is_qualified) && !word.contains(char::is_whitespace)
}

/// Joins the Kubernetes reason, the outermost message, and the root cause with its class.
/// It leaves out a part that another repeats.
pub fn summary_line(chain: &[JavaException]) -> Option<String> {
    let reason = chain.iter().map(|exception| exception.reason).find(|reason| !reason.is_empty()).unwrap_or_default();
    let exceptions: Vec<_> = chain.iter().map(JavaException::innermost).collect();
    let (class, root) = exceptions.iter().rfind(|(class, message)| !class.is_empty() || !message.is_empty())?;
    let outer = exceptions.iter().map(|(_, message)| message.as_str()).find(|message| !message.is_empty());
    let outer = outer.unwrap_or_default();
    let (outer, root) = if root.contains(outer.trim_end_matches('.')) {
        ("", root.as_str())
    } else if !root.is_empty() && outer.contains(root.trim_end_matches('.')) {
        ("", outer)
    } else {
        (outer.trim_end_matches('.'), root.as_str())
    };
    let adds_nothing = WRAPPERS.contains(class) && !(outer.is_empty() && root.is_empty()) || root.contains(class);
    let class = if adds_nothing { "" } else { class };

    // The root cause has the first claim on the line, but leaves a third of it to the outer message.
    let available = LINE_LENGTH.saturating_sub(reason.len() + class.len());
    let outer = one_line(outer, available.saturating_sub(root.len()).max(LINE_LENGTH / 3));
    let root = without_middle(root, available.saturating_sub(outer.len()).max(LINE_LENGTH / 3));
    let (reason, class) = (one_line(reason, LINE_LENGTH / 3), one_line(class, LINE_LENGTH / 3));
    let parts: Vec<_> = [reason, outer, class, root].into_iter().filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}

/// Cuts a text down to `limit` characters. Both ends stay, since a long message often makes its point last.
fn without_middle(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.into();
    }
    let head: String = text.chars().take(limit / 2).collect();
    let tail: String = text.chars().skip(length - limit / 2).collect();
    format!("{} ... {}", head.trim_end(), tail.trim_start())
}
