//! An operator version that is newer than the profile.

use crate::operator_config::bound_tenant;

#[test]
fn it_counts_as_the_newest_and_every_command_says_so() {
    const CAVEAT: &str = "operator 1.17 is newer than we know, so it counts as 1.16";
    let (account, namespace) = bound_tenant();
    let probe = |command, version| account.probe(&format!("{command} -n {namespace} --operator-version {version}"));
    for command in ["check-rbac", "gen-rbac"] {
        let (newest, newer) = (probe(command, "1.16.1").run().exits(0), probe(command, "1.17").run().exits(0));
        assert_eq!(newer.stdout, newest.stdout);
        assert!(newer.stderr.contains(CAVEAT) && !newest.stderr.contains("newer"), "{newer}\n{newest}");
    }
    let sidecar = probe("serve", "1.17").sidecar();
    sidecar.until_logged(CAVEAT);
    sidecar.until_ready();
}
