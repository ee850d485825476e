//! Which version of an operator an image holds, as far as its tag tells.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::spec::names::Version;

/// The version of `image`, in a Deployment that has these labels.
pub fn version_in(labels: &BTreeMap<String, String>, image: &str, known: &RangeInclusive<Version>) -> Option<Version> {
    version(image, labels.get("app.kubernetes.io/version").and_then(|label| label.parse().ok()), known)
}

/// The version of `image`, which a chart of version `chart` installed.
///
/// A release tag wins, because an image is often upgraded without its chart. A chart's own default tag is a commit
/// hash, so that takes the chart's version. Any other tag, or none, could be any version.
pub fn version(image: &str, chart: Option<Version>, known: &RangeInclusive<Version>) -> Option<Version> {
    let tag = tag(image)?;
    if is_commit_hash(tag) {
        return chart;
    }
    let release = release(tag)?;
    // A number far from the releases that we know is more likely a date, or the numbering of whoever built the image.
    let is_plausible = release.0 == known.end().0 && (release >= *known.start() || chart.is_none());
    (is_plausible || chart == Some(release)).then_some(release)
}

/// The tag in `[HOST[:PORT]/]NAME[:TAG][@DIGEST]`.
fn tag(image: &str) -> Option<&str> {
    let name_and_tag = image.split('@').next()?.rsplit('/').next()?;
    Some(name_and_tag.split_once(':')?.1)
}

fn is_commit_hash(tag: &str) -> bool {
    (7..=40).contains(&tag.len()) && tag.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Reads `[v]MAJOR.MINOR`, alone or before a patch level or a vendor's suffix.
fn release(tag: &str) -> Option<Version> {
    let (major, rest) = tag.trim_start_matches('v').split_once('.')?;
    let minor = rest.split(['.', '-', '_']).next()?;
    Some(Version(major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_tag_wins_a_hash_takes_the_chart_and_the_rest_is_unknown() {
        let table = [
            ("operator:1.16.1", Some("1.16")),
            ("operator:v1.12", Some("1.12")),
            ("operator:1.17.0", Some("1.17")),
            ("operator:1.10.0-vendor1.2.0-b27", Some("1.10")),
            ("operator:1.16_patched", Some("1.16")),
            ("host:5000/operator:1.16.1@sha256:0123abcd", Some("1.16")),
            ("operator:79d730b", Some("1.15")),
            ("operator:1234567", Some("1.15")),
            ("operator:12e4567@sha256:0123abcd", Some("1.15")),
            ("operator:latest", None),
            ("operator:main", None),
            ("operator:42", None),
            ("operator:2026.09.15", None),
            ("operator:20260915-1", None),
            ("operator:1.0.3", None),
            ("operator@sha256:0123abcd", None),
            ("host:5000/operator", None),
        ];
        let known = Version(1, 8)..=Version(1, 16);
        for (image, expected) in table {
            let found = version(image, Some(Version(1, 15)), &known).map(|version| version.to_string());
            assert_eq!(found.as_deref(), expected, "{image}");
        }
        assert_eq!(version("operator:79d730b", None, &known), None);
        for release in [Version(1, 7), Version(2, 0)] {
            assert_eq!(version(&format!("operator:{release}.0"), Some(release), &known), Some(release));
        }
    }
}
