//! Compares `probe` with the real operator on which configurations stop a start.
//!
//! Each case is one config file. `StartOperator.java` starts the operator with it, against a real API server.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use operator_probe::flink_config_keys::{KEYS, Key, LEADER_ELECTION, PREFIX, Type};
use serde_json::json;
use test_support::{Probe, Process, scratch};

use crate::audited_cluster::AuditedCluster;
use crate::tested_operator::TestedOperator;

const LEGACY_FILE: &str = "flink-conf.yaml";
const STANDARD_FILE: &str = "config.yaml";
/// A stopped operator leaves threads and memory behind, so one JVM lasts for only so many.
const CASES_PER_JVM: usize = 200;
/// No type but plain text accepts this, in either file.
const NONSENSE: &str = "a;'b c";

/// Full key names, and values as they are written in the file.
type Settings = Vec<(String, String)>;

/// Unusual ways to write a value, tried on one key of each type.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("exception.stacktrace.enabled", &["yes", "on", "1", "tRuE", "\"true\"", "' true'", "[true]"]),
    (
        "reconcile.parallelism",
        &[
            "50.0",
            "5e1",
            "+50",
            "050",
            "0x32",
            "0X32",
            "+0x32",
            "0o62",
            "0b11",
            "5_0",
            "'50'",
            "' 50'",
            "2147483648",
            "-2",
        ],
    ),
    ("retry.interval.multiplier", &["2", "2.", ".5", "1e1", "1.5f", "1,5", "1_0.5", "inf", ".inf", ".nan", "Infinity"]),
    (
        "termination.timeout",
        &["5 mins", "5MIN", "500", "500.0", "1_000", "1.5 s", "1h30m", "PT5S", "-1", "+1", "'5 s'", "''", "5\u{a0}s"],
    ),
    ("retry.max.interval", &["9223372036854775807", "9223372036854775808", "9223372036854775807 s"]),
    ("observer.rest-ready.delay", &["9223372036854775807 s", "9223372036854775807 d"]),
    ("config.cache.timeout", &["999 micros"]),
    ("health.probe.port", &["65536"]),
    ("resource.deletion.propagation", &["cascade", "BACKGROUND", "orphan"]),
    (
        "exception.label.mapper",
        &["a", "a:", "a:1,", "a:1,,b:2", "a:1,a:2", "a:b:c", "a:'b:c'", "{a: 1}", "'{a: b:c}'", "[a]", "''"],
    ),
    ("user.artifacts.allowed-schemes", &["[a, b]", "a,b", "a;'b''c'", "a;'b'c", "[\"a;'b\"]", "[\"'a\", \"b: c: d\"]"]),
    ("label.selector", &["a in (b, c)", "a in b,c"]),
    ("watched.namespaces", &["default", "default,JOSDK_ALL_NAMESPACES"]),
];

/// lease-duration, renew-deadline and retry-period, on both sides of each inequality. An empty one is left out.
const LEASE_TIMINGS: &[[&str; 3]] = &[
    ["", "", ""],
    ["10 s", "", ""],
    ["10001 ms", "", ""],
    ["", "15 s", ""],
    ["", "14999 ms", ""],
    ["", "4400 ms", ""],
    ["", "4401 ms", ""],
    ["", "", "4545 ms"],
    ["", "", "4544 ms"],
    ["2 s", "1500 ms", "500 ms"],
    ["1 min", "1 min", "30 s"],
];

pub fn the_operator_and_we_agree_on_every_config_key(tested: &TestedOperator) {
    let cluster = AuditedCluster::start(&tested.crds());
    // Another holder keeps the operator a standby. A leader would end the whole JVM when it is stopped.
    cluster.apply(&[json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "default", "name": "taken"},
        "spec": {
            "holderIdentity": "another",
            "leaseDurationSeconds": 15,
            "acquireTime": "2999-01-01T00:00:00.000000Z",
            "renewTime": "2999-01-01T00:00:00.000000Z",
        },
    })]);
    let mut operator = Operator::launch(tested, &cluster);
    assert_eq!(operator.start_with(LEGACY_FILE, &Settings::new()), Ok(()));

    let mut disagreements = keys_missing_from_the_table(&mut operator);
    let mut cases: BTreeSet<_> = KEYS.iter().flat_map(cases_for).collect();
    cases.extend(SPELLINGS.iter().flat_map(|(key, values)| values.iter().map(|value| vec![setting(key, value)])));
    cases.extend(LEASE_TIMINGS.iter().map(lease_case));
    cases.insert(vec![setting(LEADER_ELECTION.name, "true"), setting("leader-election.lease-name", "")]);

    let files: &[_] = if tested.is_since(10) { &[LEGACY_FILE, STANDARD_FILE] } else { &[LEGACY_FILE] };
    let cases: Vec<_> = files.iter().flat_map(|file| cases.iter().map(move |settings| (file, settings))).collect();
    let mut refusals = 0;
    for (number, (file, settings)) in (1..).zip(&cases) {
        if number % CASES_PER_JVM == 0 {
            operator = Operator::launch(tested, &cluster);
        }
        let theirs = operator.start_with(file, settings);
        let ours = our_verdict(tested, &operator);
        refusals += usize::from(theirs.is_err());
        if theirs.is_ok() != ours.is_ok() {
            disagreements.push(format!("{file} {settings:?}\n  operator: {theirs:?}\n  probe: {ours:?}"));
        }
    }
    println!("operator {} refused {refusals} of {} files", tested.version, cases.len());
    assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));

    // Versions before 1.10 cannot start with config.yaml at all.
    assert_eq!(operator.start_with(STANDARD_FILE, &Settings::new()).is_ok(), tested.is_since(10));
    assert_eq!(our_verdict(tested, &operator).is_ok(), tested.is_since(10));
}

fn setting(key: &str, value: &str) -> (String, String) {
    (format!("{PREFIX}{key}"), value.into())
}

/// A good value, then others on both sides of the type's limits.
fn samples(accepts: Type) -> &'static [&'static str] {
    match accepts {
        Type::Boolean => &["true", "false"],
        Type::Integer { most: 65535, .. } => &["0", "-1", "1.5"],
        Type::Integer { .. } => &["7", "0", "-1", "1.5"],
        Type::Decimal => &["1.5", "0", "-1"],
        Type::Duration | Type::Milliseconds { .. } => &["12 s", "0 s"],
        Type::OneOf(words) => words,
        Type::List => &["a;b"],
        Type::Map => &["a:1,b:2"],
        Type::LabelSelector => &["a=b"],
        Type::Uri => &["file:///", "s3://bucket", "/data", "s3://", "s3:", "\"file:///\"", "s_3://bucket", "file:///%"],
    }
}

/// The cases for one row. They run on every version, also on those that the row does not apply to.
fn cases_for(key: &Key) -> Vec<Settings> {
    // The operator re-reads the file at this interval for as long as the JVM lives, so it must not be short.
    let samples = if key.name == "dynamic.config.check.interval" { &["1 d", "0 s"] } else { samples(key.accepts) };
    let switches: Settings = key.only_if.iter().map(|switch| setting(switch.name, "true")).collect();
    let names: Vec<_> = key.full_names().collect();
    let mut cases = Vec::new();
    for name in &names {
        for value in samples.iter().chain([&NONSENSE]) {
            let alone = vec![(name.clone(), (*value).to_owned())];
            cases.push([switches.clone(), alone].concat());
        }
        if switches.is_empty() {
            continue;
        }
        // With a switch off, or at its default, the operator may not read the key.
        for value in [NONSENSE, "-1"] {
            let bad = (name.clone(), value.to_owned());
            cases.extend(key.only_if.iter().map(|switch| vec![setting(switch.name, "false"), bad.clone()]));
            cases.push(vec![bad]);
        }
    }
    if let [name, alias] = &names[..] {
        cases.push(vec![(name.clone(), samples[0].into()), (alias.clone(), NONSENSE.into())]);
        cases.push(vec![(name.clone(), NONSENSE.into()), (alias.clone(), samples[0].into())]);
    }
    cases
}

fn lease_case(timings: &[&str; 3]) -> Settings {
    let names = ["lease-duration", "renew-deadline", "retry-period"];
    let timings = names.iter().zip(timings).map(|(name, value)| setting(&format!("leader-election.{name}"), value));
    timings.chain([setting(LEADER_ELECTION.name, "true")]).collect()
}

/// Sets every option of the jar that the table lacks to nonsense, and names those that then stop the operator.
fn keys_missing_from_the_table(operator: &mut Operator) -> Vec<String> {
    // `options.rs` and `lease.rs` check these two.
    let elsewhere = ["watched.namespaces", "leader-election.lease-name"].map(|name| format!("{PREFIX}{name}"));
    let known: BTreeSet<_> = KEYS.iter().flat_map(Key::full_names).chain(elsewhere).collect();
    assert!(operator.options.contains(&format!("{PREFIX}termination.timeout")), "{:?}", operator.options);
    // The operator hands Flink's metric options to Flink from under its own prefix.
    let metrics = operator.options.iter().filter(|name| name.starts_with("metrics."));
    let names = operator.options.iter().cloned().chain(metrics.map(|name| format!("{PREFIX}{name}")));
    let unknown: Settings = names.filter(|name| !known.contains(name)).map(|name| (name, NONSENSE.into())).collect();

    let mut missing = Vec::new();
    let mut groups = vec![&unknown[..]];
    while let Some(group) = groups.pop() {
        let standby = [group, &[setting(LEADER_ELECTION.name, "true")]].concat();
        let started = operator.start_with(LEGACY_FILE, &group.to_vec());
        match (started.and_then(|()| operator.start_with(LEGACY_FILE, &standby)), group) {
            (Ok(()), _) => {}
            (Err(error), [(name, _)]) => missing.push(format!("the table lacks {name}: {error}")),
            (Err(_), _) => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
        }
    }
    missing
}

fn our_verdict(tested: &TestedOperator, operator: &Operator) -> Result<(), String> {
    let probe = Probe::new("gen-rbac --operator-namespace default").flag("--operator-version", &tested.version);
    let outcome = probe.flag("--operator-config", &operator.config).run();
    match outcome.code {
        Some(0) => Ok(()),
        Some(1) if outcome.stderr.contains("ConfigInvalid") => Err(outcome.stderr),
        _ => panic!("{outcome}"),
    }
}

/// The JVM that runs `StartOperator.java`.
struct Operator {
    java: Child,
    answers: Lines<BufReader<ChildStdout>>,
    log: PathBuf,
    config: PathBuf,
    /// Every key and alias that the jar declares.
    options: Vec<String>,
}

impl Operator {
    fn launch(tested: &TestedOperator, cluster: &AuditedCluster) -> Self {
        let admin = cluster.admin();
        let kubeconfig = admin.edited(|config| {
            config["users"][0]["user"] = json!({"token": admin.token()});
            config["contexts"][0]["context"]["namespace"] = "default".into();
        });
        let (home, config) = (scratch::dir(), scratch::dir());
        let log = home.join("log");
        let mut java = Process::command("java")
            .current_dir(&home)
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m", "-XX:-UsePerfData"])
            // Java takes its home from the password file, and the client would look there for a kubeconfig.
            .arg(format!("-Duser.home={}", home.display()))
            .arg("-Dkubernetes.auth.tryServiceAccount=false")
            .args(["-cp", &tested.real.as_ref().unwrap().classpath])
            .arg(scratch::file("StartOperator.java", include_str!("StartOperator.java")))
            .env("KUBECONFIG", &kubeconfig.path)
            .env("FLINK_CONF_DIR", &config)
            .env("HOSTNAME", "operator")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let answers = BufReader::new(java.stdout.take().unwrap()).lines();
        let mut operator = Self { java, answers, log, config, options: Vec::new() };
        operator.options = operator.answer().split(' ').map(str::to_owned).collect();
        operator
    }

    /// Writes `settings` as the only config file, and starts the operator. An empty value leaves its key out.
    fn start_with(&mut self, file: &str, settings: &Settings) -> Result<(), String> {
        // Port 0 is any free port. The Lease's name matters only where a case turns leader election on.
        let base = [setting("health.probe.port", "0"), setting("leader-election.lease-name", "taken")];
        let base = base.iter().filter(|(key, _)| settings.iter().all(|(name, _)| name != key));
        let written = base.chain(settings).filter(|(_, value)| !value.is_empty());
        let lines: Vec<_> = written.map(|(key, value)| format!("{key}: {value}")).collect();
        for old in fs::read_dir(&self.config).unwrap() {
            fs::remove_file(old.unwrap().path()).unwrap();
        }
        fs::write(self.config.join(file), lines.join("\n")).unwrap();

        writeln!(self.java.stdin.as_ref().unwrap(), "start").unwrap();
        let answer = self.answer();
        if answer == "started" { Ok(()) } else { Err(answer) }
    }

    fn answer(&mut self) -> String {
        let Some(answer) = self.answers.next() else {
            let log = fs::read_to_string(&self.log).unwrap();
            let last_lines: Vec<_> = log.lines().rev().take(40).collect();
            panic!("the JVM has ended; its log, from the end:\n{}", last_lines.join("\n"));
        };
        answer.unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.java.kill();
        let _ = self.java.wait();
    }
}
