//! Help, completions and the version.

use test_support::{Probe, Process};

fn output(arguments: &str) -> String {
    Probe::new(arguments).run().exits(0).stdout
}

fn commands() -> Vec<String> {
    let help = output("--help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect();
    assert!(names.len() >= 6, "{help}");
    names
}

#[test]
fn the_version_is_the_crates() {
    assert_eq!(output("--version"), format!("probe {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn every_command_has_examples_that_use_only_its_own_flags() {
    assert!(output("--help").contains("\nExamples:"));
    for command in commands() {
        let help = output(&format!("{command} --help"));
        let (options, examples) = help.split_once("\nExample").unwrap_or_else(|| panic!("no example in {help}"));
        let call = format!("probe {command}");
        let calls: Vec<_> = examples.lines().filter_map(|line| line.split_once(&call)?.1.split('|').next()).collect();
        assert!(!calls.is_empty(), "{help}");
        let words = calls.iter().flat_map(|arguments| arguments.split_whitespace());
        for flag in words.filter(|word| word.starts_with('-') && *word != "-") {
            assert!(options.split([' ', ',', '\n']).any(|word| word == flag), "{command} has no {flag}");
        }
    }
}

#[test]
fn completions_cover_every_command() {
    let commands = commands();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = output(&format!("completions {shell}"));
        assert!(commands.iter().all(|command| script.contains(command)), "{shell}");
    }
    Probe::new("completions cmd").run().exits(2);
}

#[test]
fn bash_completes_a_flag() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(probe doctor --operator-v) COMP_CWORD=2
        _probe probe --operator-v doctor
        echo "${COMPREPLY[@]}""#;
    let mut bash = Process::command("bash");
    bash.args(["-c", script]).arg(Probe::binary());
    assert_eq!(Process::spawn(&mut bash).wait().exits(0).stdout, "--operator-version\n");
}
