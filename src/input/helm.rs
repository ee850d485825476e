//! The output of `helm install --dry-run` and `helm get all`, which has other text around the manifests.

use std::borrow::Cow;

/// Blanks Helm's header, values and notes, so that each manifest keeps its line number. Other text is left as it is.
pub fn manifests_only(text: &str) -> Cow<'_, str> {
    if !text.contains("\nMANIFEST:") && !text.contains("\nNOTES:") {
        return text.into();
    }
    let mut manifests = String::with_capacity(text.len());
    let mut in_manifests = true;
    for line in text.lines() {
        if starts_manifests(line) {
            in_manifests = true;
            manifests.push_str("---");
        } else if starts_other_text(line) {
            in_manifests = false;
        } else if in_manifests {
            manifests.push_str(line);
        }
        manifests.push('\n');
    }
    manifests.into()
}

fn starts_manifests(line: &str) -> bool {
    matches!(line.trim_end(), "HOOKS:" | "MANIFEST:") || line.starts_with("# Source: ")
}

fn starts_other_text(line: &str) -> bool {
    ["NOTES:", "NAME: ", "Release \""].iter().any(|start| line.starts_with(start))
}
