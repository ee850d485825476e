//! `probe workloads -f`: forms of input, the real operator's statuses, and other projects' cases.

use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::{Probe, scratch};

fn job(name: &str, status: &Value) -> Value {
    json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkSessionJob", "metadata": {"name": name}, "status": status})
}

fn judge(input: impl AsRef<[u8]>) -> Probe {
    Probe::new("workloads -f -").stdin(input)
}

#[test]
fn every_way_to_save_the_same_objects_gives_the_same_answer() {
    let (a, b) =
        (job("a", &json!({"jobStatus": {"state": "RUNNING"}})), job("b", &json!({"jobStatus": {"state": "FAILED"}})));
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "status": 7});
    let list = json!({"kind": "List", "items": [a, other, b]});
    let yaml = format!(
        "# saved\ncommit: 12e4567\n---\n{}---\n---\n{}",
        serde_saphyr::to_string(&a).unwrap(),
        serde_saphyr::to_string(&b).unwrap()
    );
    let utf16 = format!("\u{feff}{list:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("{a}\n{b:#}"),
        format!("[{a},{b}]"),
        format!("{a}\n---\n{b}"),
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        serde_saphyr::to_string(&list).unwrap(),
    ];
    let expected = judge(list.to_string()).report(1);
    assert_eq!(expected.list("items").len(), 2);
    for input in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(*judge(&input).report(1), *expected, "{}", String::from_utf8_lossy(&input));
    }
}

#[test]
fn one_odd_object_hides_no_other_and_cannot_steer_the_terminal() {
    let loud = job("loud\u{1b}[31m", &json!({"error": "\u{1b}]0;title\u{7}bad\r\n\u{9b}2Jnews"}));
    let items =
        json!([job("odd", &json!("no status")), 7, loud, job("fine", &json!({"jobStatus": {"state": "RUNNING"}}))]);
    let printed = judge(json!({"kind": "List", "items": items}).to_string()).run().exits(1).stdout;
    assert!(printed.ends_with("PartiallyHealthy: 1 Degraded, 1 Unknown, 1 Healthy\n"), "{printed}");
    assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
}

#[test]
fn f_takes_folders_and_several_files_and_then_names() {
    let folder = scratch::dir();
    let running = json!({"jobStatus": {"state": "RUNNING"}});
    let files = [("a.json", job("a", &running)), ("b.yaml", job("b", &running)), ("pod.yml", json!({"kind": "Pod"}))];
    for (name, object) in &files {
        std::fs::write(folder.join(name), object.to_string()).unwrap();
    }
    let [a, b, pod] = files.map(|(name, _)| folder.join(name).display().to_string());
    let folder = folder.display();
    for (arguments, expected) in [
        (format!("{folder}"), vec!["a", "b"]),
        (format!("{pod} {a} {b}"), vec!["a", "b"]),
        (format!("{a} a"), vec!["a"]),
        (format!("{a} {b} sessionjob/b"), vec!["b"]),
        (format!("{folder} b"), vec!["b"]),
    ] {
        let report = Probe::new(&format!("workloads -f {arguments}")).report(0);
        assert_eq!(
            report.list("items").iter().map(|item| item["name"].as_str().unwrap()).collect::<Vec<_>>(),
            expected
        );
    }
    for (arguments, cause) in [(format!("{a} absent.yaml"), "cannot read"), (format!("{a} -f {pod}"), "holds no Flink")]
    {
        assert!(Probe::new(&format!("workloads -f {arguments}")).run().exits(2).stderr.contains(cause));
    }
}

#[test]
fn a_namespace_that_the_files_do_not_have_is_not_healthy() {
    let mut saved = job("a", &json!({"jobStatus": {"state": "RUNNING"}}));
    saved["metadata"]["namespace"] = "team-a".into();
    assert_eq!(judge(saved.to_string()).flag("-n", "team-a").report(0)["rollup"], "FullyHealthy");
    assert_ne!(judge(saved.to_string()).flag("-n", "typo").report(3)["rollup"], "FullyHealthy");
}

#[test]
fn a_mistyped_kind_is_named() {
    let mut typo = job("b", &json!({}));
    typo["kind"] = "FlinkSesionJob".into();
    let outcome = judge(json!([job("a", &json!({})), typo]).to_string()).run().exits(0);
    assert!(outcome.stderr.contains("not judged: an object of the unknown kind \"FlinkSesionJob\""), "{outcome}");
}

#[test]
fn a_long_list_loses_nothing() {
    let state =
        |number: usize| json!({"jobStatus": {"state": if number % 1000 == 999 { "FAILED" } else { "RUNNING" }}});
    let items: Vec<_> = (0..3001).map(|number| job(&number.to_string(), &state(number))).collect();
    let printed = judge(json!(items).to_string()).run().exits(1).stdout;
    assert!(printed.ends_with("3 Failed, 2998 Healthy\n"), "{}", printed.lines().last().unwrap());
}

#[test]
fn a_file_that_cannot_be_judged_says_why() {
    for (input, cause) in [
        ("", "holds no Flink resource"),
        ("kind: FlinkDeployment\nspec: {}\nkind: FlinkSessionJob", "line 3: a second `kind`"),
        ("kind: Pod", "holds no Flink resource"),
        ("{\"items\": [\n{\"kind\":", "line 2"),
        ("kind: a\nb: c: d", "line 2"),
        ("kind:\u{a0}a\nb: c", "line 1 has a no-break space"),
        ("{\"kind\": a, b: [}", "neither JSON"),
        ("error: the server doesn't have a resource type", "holds no Flink resource"),
        (&"[".repeat(100_000), "limit"),
    ] {
        let said = judge(input).run().exits(2).stderr;
        assert!(said.contains(cause) && said.lines().count() == 1, "{said}");
    }
    assert!(Probe::new("workloads").flag("-f", scratch::dir().join("absent")).run().exits(2).stderr.contains("absent"));
    assert_eq!(judge("{\"kind\": \"List\", \"items\": []}").report(0)["items"], json!([]));
}

/// The objects are as the real operator left them, with no job running. The verdicts are model-labelled.
#[test]
fn statuses_that_the_real_operator_wrote_get_their_verdict_then_and_a_day_later() {
    for line in include_str!("captured.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let then = humantime::parse_rfc3339(case["at"].as_str().unwrap()).unwrap();
        for (key, hours) in [("then", 0), ("aDayLater", 24)] {
            let now = humantime::format_rfc3339(then + std::time::Duration::from_hours(hours)).to_string();
            let report = judge(case["object"].to_string()).flag("--now", now).flag("-o", "json").run().json();
            let judged = format!("{} {}", report["items"][0]["verdict"], report["items"][0]["cause"]).replace('"', "");
            assert_eq!(case[key], judged, "{} {} {key}", case["operator"], case["case"]);
        }
    }
}

/// Each row of `expected.tsv`, with the judgement of the file that it names.
/// The time to judge at is in the column `now`, if the table has one.
fn outside_cases(name: &str) -> Vec<(Vec<String>, Value)> {
    let root = std::env::var_os("FLINK_CASES")
        .expect("set FLINK_CASES to a folder with argocd, karmada, field and jobs cases");
    let folder = PathBuf::from(root).join(name);
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let time_column = table.lines().next().unwrap().split('\t').position(|column| column == "now");
    let case = |line: &str| {
        let row: Vec<_> = line.split('\t').map(String::from).collect();
        let now = time_column.map_or("2026-09-01T12:00:00Z", |column| &row[column]);
        let report =
            Probe::new(&format!("workloads -o json --now {now}")).flag("-f", folder.join(&row[0])).run().json();
        (row, report["items"][0].clone())
    };
    let cases: Vec<_> = table.lines().skip(1).map(case).collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
#[ignore = "needs FLINK_CASES"]
fn it_agrees_with_karmada() {
    for (row, item) in outside_cases("karmada") {
        assert_eq!(item["karmada"], row[1] == "Healthy", "{row:?}");
    }
}

#[test]
#[ignore = "needs FLINK_CASES"]
fn it_agrees_with_argo_cd_except_on_suspension() {
    for (row, item) in outside_cases("argocd") {
        let expected = match &row[0] {
            file if file.contains("healthy_suspended") => "Suspended",
            file if file.ends_with("FlinkSessionJob/testdata/suspended.yaml") => "Progressing",
            _ => &row[1],
        };
        assert_eq!(item["argocd"], expected, "{row:?}");
    }
}

#[test]
#[ignore = "needs FLINK_CASES"]
fn cases_from_the_field_get_their_verdict_and_cause() {
    for (row, item) in outside_cases("field") {
        assert_eq!([&item["verdict"], &item["cause"]], [&row[1], &row[2]], "{row:?}");
    }
}

#[test]
#[ignore = "needs FLINK_CASES"]
fn real_jobs_get_their_verdict_cause_and_message() {
    for (row, item) in outside_cases("jobs") {
        // An empty cell is not checked.
        let cell = |column: usize| row.get(column).map(String::as_str).filter(|cell| !cell.is_empty());
        let message = item["message"].as_str().unwrap();
        assert_eq!(item["verdict"], row[2], "{row:?}: {item}");
        assert!(cell(3).is_none_or(|cause| item["cause"] == cause), "{row:?}: {item}");
        assert!(cell(4).is_none_or(|part| message.contains(part)), "{row:?}: {item}");
        assert!(cell(5).is_none_or(|part| !message.contains(part)), "{row:?}: {item}");
    }
}
