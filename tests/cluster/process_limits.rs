//! The sidecar's own descriptors, memory and log pipe.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use test_support::{Cluster, Options, Probe, Sidecar, eventually, require, scratch};

use crate::tenant;

const WATCHES: usize = 150;

/// A sidecar that needs [`WATCHES`] descriptors for its watches alone, because its server has no HTTP/2.
fn many_watches() -> Probe {
    static CLUSTER: LazyLock<Cluster> =
        LazyLock::new(|| Cluster::start_with(Options { flags: &["--disable-http2-serving"], ..Options::default() }));
    let kinds = ["pods", "services", "configmaps", "deployments.apps", "jobs.batch"];
    let account = CLUSTER.account();
    account.grant_everywhere(&["list,watch:*.*"]);
    let teams: Vec<_> = (0..WATCHES / kinds.len()).map(|_| CLUSTER.namespace()).collect();
    account.probe(&format!("serve -n {} --watch {}", teams.join(","), kinds.join(" --watch ")))
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let sidecar = many_watches().open_file_limits(100, 1024).sidecar();
    sidecar.until_watching(WATCHES);
    assert!(!sidecar.logs().contains("descriptors"), "{}", sidecar.logs());
}

#[test]
fn the_port_answers_and_names_the_cause_when_descriptors_run_out() {
    let mut sidecar = many_watches().open_file_limits(100, 100).sidecar();
    sidecar.until("the cause", |status| status["findings"].to_string().contains("Too many open files"));

    // Each failed request is a watch that tried to take a descriptor.
    let failed_requests = || sidecar.statusz()["requests"]["unanswered"].as_u64().unwrap();
    let goal = failed_requests() + 100;
    eventually("the watches to try again", || {
        let _others = [(); 5].map(|()| TcpStream::connect(sidecar.address()).unwrap());
        sidecar.assert_status("/livez", 200);
        sidecar.assert_status("/metrics", 200);
        require(failed_requests(), |failed| *failed >= goal)
    });
    let log = sidecar.until_logged("out of file descriptors");
    assert_eq!(log.matches("the hard limit is 100,").count(), 1, "{log}");
    sidecar.process.signal("TERM");
    sidecar.process.wait().exits(0);
}

/// The reading and the writing end of a stream that is full of empty lines. Unlike a pipe, a socket can be filled
/// without knowing its size, and a write to it blocks in the same way.
fn full_stream() -> (UnixStream, OwnedFd) {
    let (reader, mut writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(b"\n").is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (reader, writer.into())
}

fn dropped_log_lines(sidecar: &Sidecar) -> u64 {
    let page = sidecar.assert_status("/metrics", 200).body;
    page.lines().find_map(|line| line.strip_prefix("operator_probe_log_lines_dropped_total ")).unwrap().parse().unwrap()
}

#[test]
fn a_full_standard_error_holds_up_neither_verdicts_nor_sigterm() {
    let (account, team) = tenant();
    let (_reader, writer) = full_stream();
    let mut sidecar = account.probe(&format!("serve -n {team} --require get:pods")).stderr(writer).sidecar();
    sidecar.until_unready("Denied");
    account.grant(&team, &["get:pods"]);
    sidecar.until_ready();

    sidecar.process.signal("TERM");
    sidecar.process.wait().exits(0);
}

#[test]
fn log_lines_that_do_not_fit_are_counted_and_the_log_says_so_once_it_is_read() {
    let (account, team) = tenant();
    let (reader, writer) = full_stream();
    let config = scratch::file("flink-conf.yaml", "");
    let serve = account.probe(&format!("serve -n {team} --interval 1ms --review-rate 1"));
    let sidecar = serve.flag("--operator-config", config.parent().unwrap()).stderr(writer).sidecar();

    // Each change of the config that the sidecar sees is a line in the log.
    let mut ports = 1024..;
    let dropped = eventually("a dropped line", || {
        for port in ports.by_ref().take(20) {
            scratch::replace(&config, format!("kubernetes.operator.health.probe.port: {port}\n"));
            std::thread::sleep(Duration::from_millis(2));
        }
        require(dropped_log_lines(&sidecar), |dropped| *dropped > 0)
    });

    reader.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    let notice = BufReader::new(reader).lines().map(Result::unwrap).find(|line| line.contains("were dropped")).unwrap();
    assert!(notice.rsplit_once("lines=").unwrap().1.parse::<u64>().unwrap() >= dropped, "{notice}");
}

#[test]
fn the_last_lines_are_written_before_the_exit() {
    let (account, team) = tenant();
    let mut sidecar = account.probe(&format!("serve -n {team} --require get:pods")).sidecar();
    sidecar.until_unready("Denied");
    assert_eq!(dropped_log_lines(&sidecar), 0);
    sidecar.process.signal("TERM");
    let outcome = sidecar.process.wait().exits(0);
    assert!(outcome.stderr.contains("shutting down"), "{outcome}");
}

/// With loopback's own large segments, the kernel's buffers would take a whole page off the sidecar's hands.
fn connect_as_from_another_pod(sidecar: &Sidecar) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_tcp_mss(1400).unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.connect(&sidecar.address().into()).unwrap();
    socket.into()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn clients_that_never_read_take_little_memory_and_lock_nobody_out() {
    const CLIENTS: usize = 240;
    const MOST_GROWTH_KIB: u64 = 24 << 10;
    // Long names make large pages, and denied namespaces need not exist.
    let names: Vec<_> = (0..1000).map(|number| format!("unbound-{number:055}")).collect();
    let serve = tenant().0.probe(&format!("serve -n {} --require get:pods --interval 1h", names.join(",")));
    let sidecar = serve.sidecar();
    sidecar.until("every denial", |status| {
        status["findings"][0]["namespaces"].as_array().is_some_and(|denied| denied.len() == names.len())
    });
    let before = sidecar.process.peak_resident_kib();

    let long_query = format!("/readyz?exclude={}", ",".repeat(7000));
    for (path, requests_each) in [("/statusz", 1), ("/statusz", 40), ("/metrics", 40), (&long_query, 10)] {
        let requests = format!("GET {path} HTTP/1.1\r\nhost: probe\r\n\r\n").repeat(requests_each);
        let ask = |_| {
            let mut client = connect_as_from_another_pod(&sidecar);
            client.write_all(requests.as_bytes()).unwrap();
            // Waiting for the answer to begin keeps the clients from all sharing one rendering.
            client.peek(&mut [0]).unwrap();
            client
        };
        let _clients: Vec<_> = (0..CLIENTS).map(ask).collect();

        // A sidecar that is short of CPU may cut a reader off, so these may try again.
        eventually("probe status", || {
            require(Probe::new(&format!("status --address {}", sidecar.address())).run(), |run| run.code == Some(1))
        });
        eventually("a whole scrape", || {
            require(sidecar.get("/metrics"), |page| page.body.contains("operator_probe_api_requests_total{"))
        });
        let growth = sidecar.process.peak_resident_kib() - before;
        assert!(growth < MOST_GROWTH_KIB, "{requests_each} x {path:.20}: grew by {growth} KiB");
    }
}
