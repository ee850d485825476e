//! Reads the parts of a spec that matter only during a change, so that a settled resource does not pay for them.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::json_text;
use crate::operators::flink::config::values;

/// Flink's default for `execution.checkpointing.timeout`.
const DEFAULT_CHECKPOINT_TIMEOUT: Duration = Duration::from_mins(10);

/// A value under `flinkConfiguration`, whether its key is dotted or nested.
pub fn flink_setting(spec: &Value, key: &str) -> Option<String> {
    leaves(&spec["flinkConfiguration"]).remove(&format!(".{key}"))
}

/// How many seconds Flink gives a checkpoint or a savepoint of a job with this spec.
pub fn checkpoint_timeout_seconds(spec: &Value) -> u32 {
    let timeout = flink_setting(spec, "execution.checkpointing.timeout").and_then(|text| values::duration(&text));
    timeout.unwrap_or(DEFAULT_CHECKPOINT_TIMEOUT).as_secs().try_into().unwrap_or(u32::MAX)
}

/// Whether a blue/green template differs from the reconciled one. The operator fills in defaults when it records a
/// spec, so a field that only the recorded one has counts as removed only under `flinkConfiguration`.
/// It records no `apiVersion` or `kind` of a pod template.
pub fn template_differs(wanted: &Value, recorded: &Value) -> bool {
    let (mut wanted, recorded) = (leaves(wanted), leaves(recorded));
    wanted.retain(|path, _| !matches!(path.rsplit_once(".podTemplate."), Some((_, "apiVersion" | "kind"))));
    wanted.iter().any(|(path, value)| recorded.get(path) != Some(value))
        || recorded.keys().any(|path| path.starts_with(".flinkConfiguration.") && !wanted.contains_key(path))
}

/// Every value by its dotted path, so that nested and dotted keys compare equal.
fn leaves(value: &Value) -> BTreeMap<String, String> {
    fn flatten(path: &str, value: &Value, leaves: &mut BTreeMap<String, String>) {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                for (key, field) in fields {
                    flatten(&format!("{path}.{key}"), field, leaves);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    flatten(&format!("{path}.{index}"), item, leaves);
                }
            }
            leaf => {
                let text = json_text(leaf);
                leaves
                    .insert(path.into(), text.parse::<f64>().map_or_else(|_| text.into(), |number| number.to_string()));
            }
        }
    }
    let mut leaves = BTreeMap::new();
    flatten("", value, &mut leaves);
    leaves
}
