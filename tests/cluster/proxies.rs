//! Reaching the API server through the kubeconfig's `proxy-url`, or as `HTTPS_PROXY` and `NO_PROXY` say.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use test_support::{Cluster, Kubeconfig, Port, Probe};

use crate::tenant;

/// Relays to the shared API server once `greet` has accepted the client.
fn proxy(greet: fn(&TcpStream) -> io::Result<bool>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let relay = move |client: TcpStream| {
        if greet(&client)? {
            let server = TcpStream::connect(Cluster::shared().address())?;
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &server, &mut &client));
                io::copy(&mut &client, &mut &server).and(server.shutdown(std::net::Shutdown::Both))
            })?;
        }
        io::Result::Ok(())
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(client));
        }
    });
    address
}

fn connect_as_me(mut client: &TcpStream) -> io::Result<bool> {
    let head: Vec<_> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    // me:p@ss
    let welcome = head[0].starts_with("CONNECT ") && head.iter().any(|line| line.ends_with(": Basic bWU6cEBzcw=="));
    client.write_all(if welcome { b"HTTP/1.1 200 OK\r\n\r\n" } else { b"HTTP/1.1 407 No\r\n\r\n" })?;
    Ok(welcome)
}

fn socks(mut client: &TcpStream) -> io::Result<bool> {
    client.read_exact(&mut [0; 3])?;
    client.write_all(&[5, 0])?;
    client.read_exact(&mut [0; 10])?;
    client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).map(|()| true)
}

#[test]
fn http_and_socks_proxies_carry_the_requests() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &["get:pods"]);
    // Nothing listens there, so only the proxy can get us through.
    let nowhere = Port::reserve();
    let (http, socks) = (proxy(connect_as_me), proxy(socks));
    for (url, code) in
        [(format!("http://me:p%40ss@{http}"), 0), (format!("socks5://{socks}"), 0), (format!("http://{http}"), 3)]
    {
        let kubeconfig = account
            .kubeconfig
            .via(nowhere.address)
            .edited(|config| config["clusters"][0]["cluster"]["proxy-url"] = url.into());
        kubeconfig.probe(&format!("check-rbac -n {namespace} --require get:pods")).report(code);
    }
}

/// Exit 0 if the server is reached, and 3 if not.
fn check_pods(kubeconfig: &Kubeconfig) -> Probe {
    kubeconfig.probe("check-rbac -n default --require get:pods")
}

/// `127.1` resolves to loopback with no lookup, yet the proxy rules take it for a host name in the domain `1`.
fn admin_by_name(port: u16) -> Kubeconfig {
    Cluster::shared().admin().edited(|config| {
        config["clusters"][0]["cluster"]["server"] = format!("https://127.1:{port}").into();
        config["clusters"][0]["cluster"]["tls-server-name"] = "127.0.0.1".into();
    })
}

#[test]
fn a_loopback_server_is_reached_without_the_proxy() {
    let dead_proxy = Port::reserve();
    for url in [format!("http://{}", dead_proxy.address), "not a URL".into()] {
        check_pods(&Cluster::shared().admin()).env("HTTPS_PROXY", url).report(0);
    }
}

#[test]
fn https_proxy_carries_what_no_proxy_does_not_cover() {
    let nowhere = Port::reserve();
    let url = format!("me:p%40ss@{}", proxy(connect_as_me));
    let kubeconfig = admin_by_name(nowhere.address.port());
    check_pods(&kubeconfig).env("HTTPS_PROXY", url).env("NO_PROXY", "other.test,,").report(0);
}

#[test]
fn no_proxy_takes_a_stray_comma_and_a_parent_domain() {
    let dead_proxy = Port::reserve();
    let kubeconfig = admin_by_name(Cluster::shared().address().port());
    for (no_proxy, code) in [(",127.1,", 0), ("1", 0), (".1", 0), ("other.test", 3)] {
        check_pods(&kubeconfig)
            .env("HTTPS_PROXY", dead_proxy.address.to_string())
            .env("NO_PROXY", no_proxy)
            .report(code);
    }
}

#[test]
fn proxy_url_applies_whatever_no_proxy_says() {
    let (nowhere, url) = (Port::reserve(), format!("socks5://{}", proxy(socks)));
    let kubeconfig = Cluster::shared().admin().via(nowhere.address);
    let kubeconfig = kubeconfig.edited(|config| config["clusters"][0]["cluster"]["proxy-url"] = url.into());
    for no_proxy in ["*", "127.0.0.1", ","] {
        check_pods(&kubeconfig).env("NO_PROXY", no_proxy).report(0);
    }
}

#[test]
fn a_malformed_proxy_variable_is_named_without_its_password() {
    let probe = check_pods(&admin_by_name(Cluster::shared().address().port()));
    let outcome = probe.env("HTTPS_PROXY", "http://me:open sesame@127.0.0.1").run().exits(2);
    assert!(outcome.stderr.contains("HTTPS_PROXY") && !outcome.stderr.contains("sesame"), "{outcome}");
}
