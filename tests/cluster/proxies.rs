//! Reaching the API server through the kubeconfig's `proxy-url`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use crate::support::{Cluster, Port};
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
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || relay(client)))));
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
