use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::{
    operators::pod::{ConfigSource, Pod, PodFile},
    spec::names::WatchedNamespaces,
};

const KEY: &str = "kubernetes.operator.watched.namespaces";

fn parse_file(name: &'static str, text: &str) -> ParsedConfig {
    let environment = Environment { own_namespace: "own".parse().ok(), ..Environment::default() };
    interpret(
        &[ConfigFile { name, text: text.replace("KEY", KEY).replace("OP.", "kubernetes.operator.") }],
        &environment,
    )
    .unwrap()
}

fn watched(parsed: &ParsedConfig) -> String {
    match parsed.settings.scope.as_ref().unwrap() {
        WatchedNamespaces::All => "all".into(),
        WatchedNamespaces::Named(names) => crate::text::truncated_list(names, 99),
    }
}

#[test]
fn valid_files_give_the_namespaces_that_the_operator_watches() {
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
        (STANDARD_FILE, "OP.metrics.histogram.sample.size: 0", "all"),
        (STANDARD_FILE, "KEY: \"a,b\" # c", "a, b"),
        (STANDARD_FILE, "commit: 12e4567\nKEY: a", "a"),
        (STANDARD_FILE, "KEY: yes", "yes"),
        (STANDARD_FILE, "KEY: 010", "10"),
        (STANDARD_FILE, "é: &n 0x10 # c\r\nKEY: *n", "16"),
        (STANDARD_FILE, "\u{feff}KEY: a\nOP.reconcile.parallelism: 50", "a"),
        (STANDARD_FILE, "KEY: a\nkubernetes:\n  operator:\n    watched.namespaces: b", "b"),
        (STANDARD_FILE, "kubernetes:\n  operator:\n    watched.namespaces: b\nKEY: a\nempty: ''", "a"),
    ] {
        let parsed = parse_file(file, text);
        assert_eq!((watched(&parsed).as_str(), &parsed.errors[..]), (expected, &[][..]), "{text}");
    }
}

#[test]
fn an_error_says_what_the_operator_will_do_and_how_to_fix_it() {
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
        (
            LEGACY_FILE,
            "OP.reconcile.interval: 5 mins",
            "line 1: kubernetes.operator.reconcile.interval is not a duration",
        ),
        (LEGACY_FILE, "OP.leader-election.enabled: TRUE", "Lease has no name"),
        (STANDARD_FILE, "KEY: [a, b]", "named `[a`, `b]`; the operator does not read a YAML list"),
        (STANDARD_FILE, "KEY: a\nKEY: b", "line 2: duplicate key kubernetes.operator.watched.namespaces"),
        (STANDARD_FILE, "a: 1\nb:", "line 2: b has no value"),
        (STANDARD_FILE, "KEY: ''", "watch every namespace"),
        (STANDARD_FILE, "OP.health.probe.enabled: yes", "not true or false"),
        (STANDARD_FILE, "OP.reconcile.parallelism: 50.0", "not a whole number"),
        (STANDARD_FILE, "é: &n 1_000\nOP.termination.timeout: *n", "not a duration"),
        (LEGACY_FILE, "OP.reconciler.max.parallelism: many", "reconciler.max.parallelism is not a whole number"),
        (LEGACY_FILE, "OP.resource.deletion.propagation: cascade", "write one of Orphan, Background, Foreground"),
        (LEGACY_FILE, "OP.config.cache.timeout: 0 s", "at least 1 ms"),
        (LEGACY_FILE, "OP.exception.label.mapper: a:1,a:2", "each key once"),
        (STANDARD_FILE, "password: \"hunter2", "is not valid YAML"),
        (STANDARD_FILE, "s3: {secret-key:hunter2}", "s3.secret-key... has no value"),
        (LEGACY_FILE, "OP.termination.timeout: 5 mins3.secret-key: hunter2", "not a duration"),
        (LEGACY_FILE, "KEY: a,bs3.secret-key: hunter2", "literally named `bs3.secret-key...`"),
    ] {
        let errors = parse_file(file, text).errors;
        let messages = errors.iter().map(|error| format!("{}; {}", error.summary, error.fix)).collect::<Vec<_>>();
        assert!(
            messages.len() == 1 && messages[0].contains(expected) && !messages[0].contains("hunter2"),
            "{text}: {messages:?}"
        );
    }
}

/// A pod with a main directory and an override directory.
struct TwoDirectories {
    watch_namespaces: &'static str,
}

impl Pod for TwoDirectories {
    fn variable(&self, name: &str) -> Result<Option<String>> {
        Ok(match name {
            "FLINK_CONF_DIR" => Some("/main".into()),
            "CONF_OVERRIDE_DIR" => Some("/override".into()),
            "WATCH_NAMESPACES" => Some(self.watch_namespaces.into()),
            _ => None,
        })
    }

    fn read_first(&self, directory: &Path, _names: &[&'static str]) -> Result<PodFile> {
        let (name, text) = if directory == Path::new("/main") {
            (LEGACY_FILE, format!("{KEY}: a\nkubernetes.operator.health.probe.port: 1"))
        } else {
            (STANDARD_FILE, format!("{KEY}: b"))
        };
        Ok(PodFile { name, bytes: text.into() })
    }
}

#[test]
fn the_environment_and_the_override_directory_beat_the_file() {
    let with = |watch_namespaces| {
        let pod = TwoDirectories { watch_namespaces };
        files::read(&ConfigSource { pod: &pod, directory: None, own_namespace: None, version: None }).unwrap()
    };
    let overridden = with(" ");
    assert_eq!(
        (watched(&overridden), overridden.settings.health_url),
        ("b".into(), Some("http://127.0.0.1:1/".into()))
    );
    assert_eq!(watched(&with("c, d")), "c, d");
}

fn summaries(version: Option<&str>, text: &str) -> Vec<String> {
    let environment =
        Environment { version: version.map(|version| version.parse().unwrap()), ..Environment::default() };
    let file = ConfigFile { name: LEGACY_FILE, text: text.replace("OP.", keys::PREFIX) };
    interpret(&[file], &environment).unwrap().errors.into_iter().map(|error| error.summary).collect()
}

#[test]
fn a_bad_value_that_the_operator_never_reads_is_no_error() {
    for (version, text) in [
        (Some("1.12"), "OP.ingress.manage: yes"),
        (Some("1.12"), "OP.ingress.manage:false"),
        (Some("1.10"), "OP.metrics.histogram.sample.size: 0"),
        (None, "OP.leader-election.lease-duration: 1 s"),
        (None, "OP.health.probe.enabled: false\nOP.health.probe.port: none"),
        (None, "OP.reconciler.reschedule.interval: 5 mins\nOP.reconcile.interval: 5 min"),
    ] {
        assert_eq!(summaries(version, text), [""; 0], "{text}");
    }
}

#[test]
fn with_no_version_an_error_names_the_versions_that_it_stops() {
    for (version, text, who) in [
        (None, "OP.ingress.manage: yes", "operator 1.13 and later"),
        (None, "OP.metrics.histogram.sample.size: 0", "operator 1.9 and earlier"),
        (None, "OP.reconcile.parallelism: -1", "the operator"),
        (Some("1.16"), "OP.ingress.manage: yes", "the operator"),
    ] {
        let messages = summaries(version, text);
        assert!(
            messages.len() == 1 && messages[0].ends_with(&format!("so {who} will refuse to start")),
            "{text}: {messages:?}"
        );
    }
}

#[test]
fn lease_timings_are_compared_with_the_defaults_of_those_left_out() {
    let election = "OP.leader-election.enabled: true\nOP.leader-election.lease-name: lease\nOP.leader-election.";
    let with = |timing| summaries(None, &format!("{election}{timing}")).join("; ");
    let expected = "lease-duration (10s, flink-conf.yaml line 3) is not longer than renew-deadline (10s, the default)";
    assert!(with("lease-duration: 10 s").contains(expected));
    assert!(with("renew-deadline: 4400 ms").contains("2.2 times retry-period (2s, the default)"));
    assert_eq!(["lease-duration: 10001 ms", "renew-deadline: 4401 ms"].map(with), ["", ""]);
}

#[test]
fn a_skipped_line_is_no_error_if_its_key_is_overridden() {
    let file = |text: String| ConfigFile { name: LEGACY_FILE, text };
    let variable = Environment { watch_namespaces: Some("b".into()), ..Environment::default() };
    assert_eq!(interpret(&[file(format!("{KEY}:a"))], &variable).unwrap().errors, []);
    let files = [file(format!("{KEY}:a")), file(format!("{KEY}: b"))];
    assert_eq!(interpret(&files, &Environment::default()).unwrap().errors, []);
}

#[test]
fn durations_have_flinks_units() {
    let millis = |text| values::duration(text).map(|duration| duration.as_millis());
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
            let parsed = parse_file(file, &text);
            prop_assert_eq!((watched(&parsed), parsed.errors), (crate::text::truncated_list(&names, 99), vec![]));
        }
    }

    #[test]
    fn any_text_gives_namespaces_or_an_error(text in "(KEY|OP\\.health\\.probe\\.port|[-:#,\"'\\[\\]{}&*!|> \t\r\n]|\\PC){0,30}") {
        for file in [LEGACY_FILE, STANDARD_FILE] {
            let parsed = parse_file(file, &text);
            prop_assert!(!watched(&parsed).is_empty() || !parsed.errors.is_empty());
        }
    }
}
