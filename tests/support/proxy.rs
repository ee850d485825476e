//! A TCP proxy on loopback whose connections can be cut.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub address: SocketAddr,
    /// `None` while cut.
    clients: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), clients: Arc::new(Mutex::new(Some(Vec::new()))) };
        let clients = Arc::clone(&proxy.clients);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(clients) = &mut *clients.lock().unwrap()
                    && let Ok(server) = TcpStream::connect(server)
                {
                    pipe(&client, &server);
                    pipe(&server, &client);
                    clients.push(client);
                }
            }
        });
        proxy
    }

    /// Closes every connection, and each new one until [`Self::restore`].
    pub fn cut(&self) {
        for client in self.clients.lock().unwrap().take().into_iter().flatten() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn restore(&self) {
        self.clients.lock().unwrap().get_or_insert_default();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

fn pipe(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
