//! What `doctor` works out from the Flink operator's ConfigMap, which can hold a file that is not mounted.

use anyhow::Result;

use super::config::{
    LEGACY_FILE, STANDARD_FILE,
    chart::{self, FIRST_WITHOUT_LEGACY_FILE},
    files,
};
use crate::{
    doctor::{DeployedPod, checklist::Check},
    spec::{names::Version, settings::ParsedConfig},
    text::truncated_list,
};

/// Fails if a setting is only in a file that the operator never opens.
pub fn ignored_config_file(pod: &DeployedPod) -> Option<Check> {
    let (config_map, standard_text) = unmounted_standard_file(pod)?;
    let lost = chart::lost_settings(standard_text, &files::read_files(&pod.config_source(None)).ok()?);
    if lost.is_empty() {
        return None;
    }
    let mut check = Check::failed(
        "no setting is in a file that it ignores",
        format!(
            "only {LEGACY_FILE} is read, but {STANDARD_FILE} in the ConfigMap {config_map} has {}",
            truncated_list(lost, 10)
        ),
        format!(
            "in the chart's defaultConfiguration, move them to {LEGACY_FILE} as flat `key: value` lines, or move \
             everything to {STANDARD_FILE} and set {LEGACY_FILE} to null, which takes `helm upgrade --reset-values` \
             with all your values. What the operator reads only at start then takes a restart, once that is safe"
        ),
    );
    check.details.push(format!(
        "from chart {FIRST_WITHOUT_LEGACY_FILE} it is the other way round: where both are set, {LEGACY_FILE} is ignored"
    ));
    Some(check)
}

/// The settings that the operator would have after `helm upgrade` to `version`, with today's values.
pub fn config_after_upgrade(pod: &DeployedPod, version: Version) -> Result<ParsedConfig> {
    let source = pod.config_source(Some(version));
    let mut config_files = files::read_files(&source)?;
    let mut copies_legacy_file = false;
    if let Some(main) = config_files.first_mut().filter(|_| version >= FIRST_WITHOUT_LEGACY_FILE) {
        let standard_text = unmounted_standard_file(pod).map(|(_, text)| text);
        let preferred = standard_text.filter(|text| chart::has_own_lines(text, &main.text));
        copies_legacy_file = main.name == LEGACY_FILE && preferred.is_none();
        *main = chart::as_rendered_by_1_16(preferred.unwrap_or(&main.text));
    }
    let mut parsed = files::settings_of(&config_files, &source)?;
    if let Some(first) = parsed.errors.first_mut().filter(|_| copies_legacy_file) {
        first.summary = format!(
            "from {FIRST_WITHOUT_LEGACY_FILE} the chart copies {LEGACY_FILE} into {STANDARD_FILE}, which is read as \
             strict YAML. With today's line numbers, {}",
            first.summary
        );
        first.fix.push_str(". Today, the last value of a key counts, and a line that is not `key: value` is skipped");
    }
    Ok(parsed)
}

/// The name of the ConfigMap that supplies `flink-conf.yaml`, and the text of the `config.yaml` beside it.
fn unmounted_standard_file<'a>(pod: &'a DeployedPod) -> Option<(&'a str, &'a str)> {
    let directories = files::directories(&pod.config_source(None)).ok()?;
    let mounted = pod.mounted_file(directories.first()?, &[LEGACY_FILE])?;
    Some((mounted.config_map, pod.config_map_value(mounted.config_map, STANDARD_FILE)?))
}
