//! Property tests of the parsers for names, profiles and manifests.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    grants::{self, Purpose},
    manifests::Manifests,
    names::{Namespace, ResourceName, Target, Version},
    profile::{Profile, Requirement},
    rules::{Identity, Permission, PolicyRule, Rules},
};
use crate::input::{STACK_SIZE, Source};

fn source(text: String) -> Source {
    Source { name: "the file".into(), text }
}

fn permission() -> impl Strategy<Value = Permission> {
    ("|apps|a\\.io", "pods|jobs|on", "|status", "|x|1e3", "get|list|bind")
        .prop_map(|(group, resource, subresource, name, verb)| Permission { group, resource, subresource, name, verb })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_requirement_reads_back_as_written_in_any_case(wanted in permission(), upper_case: bool) {
        let wanted = Permission { name: String::new(), ..wanted };
        let text = format!(" {} : {}", wanted.verb, wanted.object());
        let read: Requirement = if upper_case { text.to_uppercase() } else { text }.parse().unwrap();
        let group = Some(wanted.group).filter(|group| !group.is_empty());
        prop_assert_eq!(&read.verbs[0].0, &wanted.verb);
        prop_assert_eq!(read.resources, [ResourceName { name: wanted.resource, group, subresource: wanted.subresource }]);
    }

    #[test]
    fn a_name_that_parses_is_safe_in_a_url(text in "[a-zA-Z0-9*:,./?#% -]{0,12}|\\PC{0,80}") {
        let plain = |text: &str| text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-*".contains(&c));
        prop_assert!(text.parse::<Namespace>().iter().all(|namespace| plain(namespace.as_str())));
        prop_assert!(text.parse::<ResourceName>().iter().all(|read| plain(&read.name) && plain(&read.subresource)));
        prop_assert!(text.parse::<Version>().iter().all(|version| version.to_string().parse() == Ok(*version)));
    }

    #[test]
    fn generated_manifests_grant_exactly_what_was_asked(asked in prop::collection::btree_set(permission(), 1..12), other in permission()) {
        let namespace: Namespace = "123".parse().unwrap();
        let identity = Identity::of_account(&namespace, "no");
        let written = grants::manifests(&[(Target::In(namespace), asked.iter().collect())].into(), &identity, Purpose::Whole);
        let mut manifests = Manifests::default();
        manifests.add(&source(serde_saphyr::to_string_multiple(&written).unwrap())).unwrap();
        let read = manifests.granted_to(&identity, &[].into()).unwrap().requirements;
        prop_assert_eq!(read.iter().map(|entry| entry.verbs.len() * entry.resources.len()).sum::<usize>(), asked.len());

        let rules: Vec<PolicyRule> = serde_json::from_value(json!(written[0])["rules"].take()).unwrap();
        let rules = Rules { rules, complete: true };
        prop_assert!(asked.iter().all(|permission| rules.grant(permission)));
        let unnamed = Permission { name: String::new(), ..other.clone() };
        prop_assert_eq!(rules.grant(&other), asked.contains(&other) || asked.contains(&unnamed));
    }

    #[test]
    fn any_text_is_read_or_refused_with_the_name_of_the_file(
        text in "(kind: Role|kind: List|items:|rules:|verbs:|watches:|\"kind\":|---|[-:#,\"'\\[\\]{}&*!|>a \t\r\n]|\\PC){0,24}",
    ) {
        let file = source(text);
        let objects = file.read_objects(|object| Ok(object.parse::<Value>()?));
        for error in [objects.err(), Manifests::default().add(&file).err(), Profile::parse(&file).err()].into_iter().flatten() {
            prop_assert!(error.to_string().starts_with("the file"), "{error:#}");
        }
    }
}

#[test]
fn nesting_and_aliases_past_the_limits_are_refused() {
    let nested_aliases =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    for text in ["- ".repeat(200), format!("a0: &a0 x\n{}", nested_aliases.collect::<String>())] {
        let read = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| source(text).read_objects(|_| Ok(())));
        let error = format!("{:#}", read.unwrap().join().unwrap().unwrap_err());
        assert!(error.contains("limit") || error.contains("too large or too complex"), "{error}");
    }
}
