//! The checks that `doctor` makes only of the Flink operator.

use super::config::{self, ConfigFile, Environment, LEGACY_FILE, STANDARD_FILE, files};
use crate::{
    doctor::{DeployedPod, checklist::Check},
    spec::settings::Settings,
};

/// Warns of settings that are only in a file that the operator never opens.
///
/// The chart renders both files and mounts the legacy one, so what is set only in the other does nothing.
pub fn ignored_config_file(pod: &DeployedPod) -> Option<Check> {
    let directories = files::directories(&pod.config_source(None)).ok()?;
    let mounted = pod.mounted_file(directories.first()?, &[LEGACY_FILE])?;
    let standard_text = pod.config_map_value(mounted.config_map, STANDARD_FILE)?;

    let used = settings_of(&[ConfigFile { name: LEGACY_FILE, text: mounted.text.into() }])?;
    let ignored = settings_of(&[ConfigFile { name: STANDARD_FILE, text: standard_text.into() }])?;
    let defaults = settings_of(&[])?;
    let loses_namespaces = ignored.scope != used.scope && ignored.scope != defaults.scope;
    let loses_selector = ignored.selector.is_some() && ignored.selector != used.selector;
    let loses_lease = ignored.lease.is_some() && ignored.lease != used.lease;
    if !(loses_namespaces || loses_selector || loses_lease) {
        return None;
    }
    Some(Check::warning(
        "no setting is in a file that it ignores",
        format!(
            "{STANDARD_FILE} in the ConfigMap {} sets namespaces, a selector or a Lease, but only {LEGACY_FILE} is read",
            mounted.config_map
        ),
        format!("move them, or set defaultConfiguration.{LEGACY_FILE} to null in the chart's values"),
    ))
}

/// What these files alone would set.
fn settings_of(files: &[ConfigFile]) -> Option<Settings> {
    config::interpret(files, &Environment::default()).ok().map(|parsed| parsed.settings)
}
