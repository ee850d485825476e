use proptest::prelude::*;

use super::{options::flink_duration, *};
use crate::requirements::names::Scope;

const KEY: &str = "kubernetes.operator.watched.namespaces";

fn reading(name: &'static str, text: &str) -> Reading {
    let environment = Environment { own_namespace: "own".parse().ok(), ..Environment::default() };
    interpret(&[File { name, text: text.replace("KEY", KEY).replace("OP.", "kubernetes.operator.") }], &environment)
        .unwrap()
}

fn watched(reading: &Reading) -> String {
    match reading.settings.scope.as_ref().unwrap() {
        Scope::All => "all".into(),
        Scope::Named(names) => crate::text::some_of(names, 99),
    }
}

#[test]
fn sound_files_give_the_namespaces_that_the_operator_watches() {
    for (file, text, expected) in [
        (LEGACY_FILE, "", "all"),
        (LEGACY_FILE, "KEY: b , a,a,\r\n", "a, b"),
        (LEGACY_FILE, "KEY: a\nKEY: b", "b"),
        (LEGACY_FILE, "KEY: a\nKEY: \nother: 1", "a"),
        (LEGACY_FILE, "KEY: a#,b", "a"),
        (LEGACY_FILE, "KEY : a", "a"),
        (LEGACY_FILE, "parent:\n  KEY: a", "a"),
        (LEGACY_FILE, "KEY:a\nKEY: b", "b"),
        (LEGACY_FILE, "\u{feff}# comment\nKEY: a\nodd:line", "a"),
        (LEGACY_FILE, "KEY: JOSDK_ALL_NAMESPACES", "all"),
        (LEGACY_FILE, "KEY: JOSDK_WATCH_CURRENT", "own"),
        (STANDARD_FILE, "# nothing", "all"),
        (STANDARD_FILE, "KEY: \"a,b\" # c", "a, b"),
        (STANDARD_FILE, "commit: 12e4567\nKEY: a", "a"),
        (STANDARD_FILE, "KEY: yes", "yes"),
        (STANDARD_FILE, "KEY: 010", "10"),
        (STANDARD_FILE, "KEY: a\nkubernetes:\n  operator:\n    watched.namespaces: b", "b"),
        (STANDARD_FILE, "kubernetes:\n  operator:\n    watched.namespaces: b\nKEY: a\nempty: ''", "a"),
    ] {
        let reading = reading(file, text);
        assert_eq!((watched(&reading).as_str(), &reading.faults[..]), (expected, &[][..]), "{text}");
    }
}

#[test]
fn a_fault_says_what_the_operator_will_do_and_how_to_mend_it() {
    for (file, text, expected) in [
        (
            LEGACY_FILE,
            "KEY: \"a,b\"",
            "line 1: the operator will look for namespaces literally named `\"a`, `b\"`; remove the quotes",
        ),
        (LEGACY_FILE, "KEY: a;b", "literally named `a;b`"),
        (LEGACY_FILE, "KEY: *", "literally named `*`"),
        (LEGACY_FILE, "KEY: a,,b", "watch every namespace"),
        (LEGACY_FILE, "KEY: ,", "watch every namespace"),
        (LEGACY_FILE, "KEY: a,JOSDK_WATCH_CURRENT", "refuse to start"),
        (LEGACY_FILE, "a: 1\nKEY:a", "line 2: the operator will ignore kubernetes.operator.watched.namespaces"),
        (LEGACY_FILE, "KEY:\n- a\n- b", "cannot be a list"),
        (LEGACY_FILE, "\u{feff}KEY: a", "byte order mark"),
        (LEGACY_FILE, "kubernetes:\n  operator:\n    watched.namespaces: a", "do not nest"),
        (LEGACY_FILE, "OP.ingress.manage: 'false'", "refuse to start; remove the quotes"),
        (LEGACY_FILE, "OP.label.selector: \"a=b\"", "remove the quotes"),
        (LEGACY_FILE, "OP.label.selector: team in a,b", "not a label selector"),
        (LEGACY_FILE, "OP.reconcile.interval: 5 mins", "`5 mins`, not a duration"),
        (LEGACY_FILE, "OP.leader-election.enabled: TRUE", "Lease has no name"),
        (STANDARD_FILE, "KEY: [a, b]", "named `[a`, `b]`; the operator does not read a YAML list"),
        (STANDARD_FILE, "KEY: a\nKEY: b", "line 2: duplicate key kubernetes.operator.watched.namespaces"),
        (STANDARD_FILE, "a: 1\nb:", "line 2: b has no value"),
        (STANDARD_FILE, "KEY: ''", "watch every namespace"),
        (STANDARD_FILE, "OP.health.probe.enabled: yes", "not true or false"),
        (STANDARD_FILE, "password: \"hunter2", "is not valid YAML"),
    ] {
        let faults = reading(file, text).faults;
        let told = faults.iter().map(|fault| format!("{}; {}", fault.summary, fault.fix)).collect::<Vec<_>>();
        assert!(told.len() == 1 && told[0].contains(expected) && !told[0].contains("hunter2"), "{text}: {told:?}");
    }
}

#[test]
fn the_environment_and_the_override_directory_beat_the_file() {
    let file = |name, text: &str| File { name, text: text.replace("KEY", KEY) };
    let files = [file(LEGACY_FILE, "KEY: a\nkubernetes.operator.health.probe.port: 1"), file(STANDARD_FILE, "KEY: b")];
    let with = |value: &str| Environment::new(|name| (name == "WATCH_NAMESPACES").then(|| value.into()), None, None);
    let overridden = interpret(&files, &with(" ")).unwrap();
    assert_eq!(
        (watched(&overridden), overridden.settings.health_url),
        ("b".into(), Some("http://127.0.0.1:1/".into()))
    );
    assert_eq!(watched(&interpret(&files, &with("c, d")).unwrap()), "c, d");
}

#[test]
fn durations_have_flinks_units() {
    let millis = |text| flink_duration(text).map(|duration| duration.as_millis());
    assert_eq!(["5 MINUTE", "15s", "250", "1 d"].map(millis), [300_000, 15_000, 250, 86_400_000].map(Some));
    assert_eq!(["5 mins", "1h30m", "1.5 s", "-1", "PT5S", "s"].map(millis), [None; 6]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn both_formats_agree_on_a_plain_list(
        names in prop::collection::btree_set("t[a-z0-9-]{0,8}[a-z]{3}x", 1..6),
        comma in " ?, ?",
        ending in "(\r?\n)| # note\n",
    ) {
        let text = format!("other: 1{ending}KEY: {}{ending}", Vec::from_iter(names.clone()).join(&comma));
        for file in [LEGACY_FILE, STANDARD_FILE] {
            let reading = reading(file, &text);
            prop_assert_eq!((watched(&reading), reading.faults), (crate::text::some_of(&names, 99), vec![]));
        }
    }

    #[test]
    fn any_text_gives_namespaces_or_a_fault(text in "(KEY|OP\\.health\\.probe\\.port|[-:#,\"'\\[\\]{}&*!|> \t\r\n]|\\PC){0,30}") {
        for file in [LEGACY_FILE, STANDARD_FILE] {
            let reading = reading(file, &text);
            prop_assert!(!watched(&reading).is_empty() || !reading.faults.is_empty());
        }
    }
}
