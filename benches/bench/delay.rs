//! A TCP proxy on loopback that adds latency without limiting throughput.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use test_support::{Cluster, Kubeconfig};

use crate::measure::{Run, medians};
use crate::table::Figure;

const LATENCY: Duration = Duration::from_millis(50);

/// How many round trips a command waits for, handshakes included, from the time that 50 ms of latency add.
pub fn round_trips(cluster: &Cluster, caller: &Kubeconfig, rounds: usize, run: impl Fn() -> Run) -> Figure {
    let [near, far] = [Duration::ZERO, LATENCY].map(|latency| caller.via(proxy(cluster.address(), latency)));
    let [near, far] = medians(rounds, [&mut run().connected(&near), &mut run().connected(&far)]);
    Figure::Count(far.saturating_sub(near).div_duration_f64(LATENCY))
}

/// Serves until this process ends.
pub fn proxy(server: SocketAddr, round_trip: Duration) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // Over a real network the client could send nothing until TCP's handshake was over.
            let connected = Instant::now() + round_trip;
            let server = TcpStream::connect(server).unwrap();
            pipe(&client, &server, connected, round_trip / 2);
            pipe(&server, &client, connected, round_trip / 2);
        }
    });
    address
}

fn pipe(from: &TcpStream, to: &TcpStream, connected: Instant, delay: Duration) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    let (send, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && send.send((Instant::now().max(connected) + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = in_flight.into_iter().try_for_each(|(arrival, bytes)| {
            thread::sleep(arrival.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Write);
    });
}
