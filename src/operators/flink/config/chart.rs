//! How the operator's Helm chart builds the configuration files.
//!
//! Each file is the chart's defaults, then the user's value for that file, then the namespaces and the health keys.
//! Charts 1.12 to 1.15 render both files, and mount `flink-conf.yaml` unless its value is null. From 1.16 there is
//! only `config.yaml`, which takes the value of `flink-conf.yaml` if it has none of its own.

use std::collections::BTreeSet;

use super::{ConfigFile, STANDARD_FILE, excerpt, merge, standard};
use crate::spec::names::Version;

pub const FIRST_WITHOUT_LEGACY_FILE: Version = Version(1, 16);

/// In the defaults of charts before 1.16, the comment after which nothing more is set.
const END_OF_DEFAULTS: &str = "# Flink operator related configs";
/// The defaults that the 1.16 chart no longer has, so that a user's value for them is no repeated key there.
const DROPPED_DEFAULTS: &str = "taskmanager.numberOfTaskSlots: 1\nparallelism.default: 1";
/// The keys of the 1.16 chart's defaults. Older charts may lack them.
const DEFAULT_KEYS: [&str; 2] = [
    "kubernetes.operator.default-configuration.flink-version.v1_18.env.java.opts.all",
    "kubernetes.operator.default-configuration.flink-version.v1_19+.env.java.default-opts.all",
];

/// Whether the user has given `config.yaml` a value: it has a line that the chart did not write into both files.
pub fn has_own_lines(standard_text: &str, legacy_text: &str) -> bool {
    let shared: BTreeSet<_> = legacy_text.lines().collect();
    standard_text.lines().any(|line| !line.trim().is_empty() && !shared.contains(line))
}

/// The keys that an unmounted `config.yaml` sets, and to which the files `in_use` give another value or none.
/// If it is too broken to have keys, the result names it as a whole.
pub fn lost_settings(standard_text: &str, in_use: &[ConfigFile]) -> Vec<String> {
    // The chart's own lines are in both files, and may be overridden in the one that is read.
    let shared: BTreeSet<_> = in_use.iter().flat_map(|file| file.text.lines()).collect();
    let is_shared_setting =
        |line: &str| shared.contains(line) && !line.starts_with(char::is_whitespace) && line.contains(": ");
    let own_lines: Vec<_> = standard_text.lines().filter(|line| !is_shared_setting(line)).collect();
    let own = standard::parse(&own_lines.join("\n"));
    if own.values.is_empty() && !own.errors.is_empty() && own_lines.iter().any(|line| !shared.contains(line)) {
        return vec![format!("lines that are not valid in {STANDARD_FILE}")];
    }
    let used = merge(in_use, None).values;
    let lost = own.values.iter().filter(|(key, value)| used.get(*key).is_none_or(|used| used.text != value.text));
    lost.map(|(key, _)| excerpt(key)).collect()
}

/// The `config.yaml` that the 1.16 chart would render from the values behind `text`. Every line keeps its number.
pub fn as_rendered_by_1_16(text: &str) -> ConfigFile {
    let text = match text.split_once(END_OF_DEFAULTS) {
        Some((defaults, rest)) => {
            let added =
                DEFAULT_KEYS.map(|key| if defaults.contains(key) { String::new() } else { format!("{key}: x") });
            [&defaults.replacen(DROPPED_DEFAULTS, &added.join("\n"), 1), END_OF_DEFAULTS, rest].concat()
        }
        None => text.to_owned(),
    };
    ConfigFile { name: STANDARD_FILE, text }
}
