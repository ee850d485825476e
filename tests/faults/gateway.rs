//! A proxy on loopback that ends TLS, so that it can fail single requests as well as connections.
//!
//! This file is what a test controls and reads. `connection` accepts clients, `http1` and `http2` speak to them, and
//! `response` carries out the [`Reply`] that the test chose.

mod connection;
mod frames;
mod http1;
mod http2;
mod response;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use test_support::{Cluster, Kubeconfig, block_on, certificates, scratch};
use tokio::sync::{oneshot, watch};
use tokio_rustls::rustls::ServerConfig;

pub use self::frames::Frame;
pub use self::response::ENDLESS_MIB;
use crate::reply::Reply;

/// As on kube-apiserver.
const STREAM_LIMIT: u32 = 100;

/// What the gateway offers by ALPN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alpn {
    Http2AndHttp1,
    Http1,
    Absent,
}

#[derive(Clone, Copy)]
pub enum Cut {
    Reset,
    /// No FIN and no RST: whatever the client sends is dropped.
    Silent,
}

/// What can happen to an HTTP/2 connection as a whole.
#[derive(Clone, Copy)]
pub enum Http2Fault {
    /// A GOAWAY, after which the open streams go on. A ping follows it.
    GoAway,
    GoAwayAndClose,
    /// New SETTINGS with this limit on streams.
    StreamLimit(u32),
    /// Bytes that are no frame.
    Noise,
    /// No frame gets through any more, in either direction.
    Silence,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub uri: String,
    /// Connections are numbered in the order in which they were opened.
    pub connection: usize,
    pub is_http2: bool,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true")
    }

    pub fn is_list(&self) -> bool {
        self.uri.contains("limit=")
    }
}

/// Picks the watch requests whose URI holds this text.
pub fn watches(uri_part: &str) -> impl Fn(&Request) -> bool + use<> {
    let uri_part = uri_part.to_owned();
    move |request| request.is_watch() && request.uri.contains(&uri_part)
}

type Rule = Box<dyn FnMut(&Request) -> Reply + Send>;

/// The settings apply to connections that are opened from now on.
pub struct State {
    rule: Rule,
    tls: ServerConfig,
    pub alpn: Alpn,
    pub stream_limit: u32,
    pub idle_limit: Option<(Duration, Cut)>,
    /// New connections are closed at once.
    pub down: bool,

    requests: Vec<Request>,
    /// What clients have sent over HTTP/2.
    pub frames: Vec<Frame>,
    /// How many connections clients have opened, or tried to.
    pub connections: usize,
    pub idle_cuts: usize,
    /// The most that a client has taken of an endless event.
    pub endless_mib: usize,
    pub flooded_events: usize,
    /// Each watch whose events reach the client holds a clone.
    flowing: Arc<()>,
    /// Each open HTTP/2 connection holds a clone.
    open_http2: Arc<()>,
}

/// What the test and the gateway's tasks share.
struct Shared {
    state: Mutex<State>,
    cuts: watch::Sender<Cut>,
    http2_faults: watch::Sender<Http2Fault>,
    /// A part of the URI of the watches that are to end.
    watch_ends: watch::Sender<String>,
}

impl Shared {
    fn with<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        visit(&mut self.state.lock().unwrap())
    }
}

pub struct Gateway {
    pub kubeconfig: Kubeconfig,
    shared: Arc<Shared>,
    ca_file: PathBuf,
    _stop: oneshot::Sender<()>,
}

impl Gateway {
    /// A gateway to the shared cluster, for the identity in `direct`.
    pub fn start(direct: &Kubeconfig) -> Self {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (ca, tls) = new_authority();
        let ca_file = scratch::file("ca.crt", ca);
        let mut upstream = kube::Config::new(format!("https://{}", Cluster::shared().address()).parse().unwrap());
        upstream.default_retry = false;
        let kubeconfig = direct.via(listener.local_addr().unwrap()).edited(|config| {
            let trusted = &mut config["clusters"][0]["cluster"]["certificate-authority"];
            upstream.root_cert_file = trusted.as_str().map(PathBuf::from);
            *trusted = ca_file.to_str().into();
        });
        let state = State {
            rule: Box::new(|_| Reply::Forward),
            tls,
            alpn: Alpn::Http2AndHttp1,
            stream_limit: STREAM_LIMIT,
            idle_limit: None,
            down: false,
            requests: Vec::new(),
            frames: Vec::new(),
            connections: 0,
            idle_cuts: 0,
            endless_mib: 0,
            flooded_events: 0,
            flowing: Arc::default(),
            open_http2: Arc::default(),
        };
        // Tasks act only on changes, so a channel's first value has no effect.
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            cuts: watch::Sender::new(Cut::Reset),
            http2_faults: watch::Sender::new(Http2Fault::GoAway),
            watch_ends: watch::Sender::default(),
        });
        let (stop, stopped) = oneshot::channel();
        let accepting = connection::accept(listener, upstream, shared.clone());
        std::thread::spawn(|| {
            block_on(async {
                tokio::select! { () = accepting => (), _ = stopped => () }
            });
        });
        Self { kubeconfig, shared, ca_file, _stop: stop }
    }

    pub fn with<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        self.shared.with(visit)
    }

    pub fn answer(&self, rule: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.with(|state| state.rule = Box::new(rule));
    }

    /// Answers the requests that `hits` picks with each of `replies` in turn, again and again, and forwards the rest.
    pub fn fail(&self, mut hits: impl FnMut(&Request) -> bool + Send + 'static, replies: Vec<Reply>) {
        let mut replies = replies.into_iter().cycle();
        self.answer(move |request| if hits(request) { replies.next().unwrap() } else { Reply::Forward });
    }

    /// Like [`Self::fail`], but uses each reply once.
    pub fn fail_once(&self, mut hits: impl FnMut(&Request) -> bool + Send + 'static, replies: Vec<Reply>) {
        let mut replies = replies.into_iter();
        self.answer(
            move |request| if hits(request) { replies.next().unwrap_or(Reply::Forward) } else { Reply::Forward },
        );
    }

    pub fn restore(&self) {
        self.answer(|_| Reply::Forward);
        self.with(|state| state.down = false);
    }

    /// Cuts every connection that is open now.
    pub fn cut(&self, cut: Cut) {
        self.shared.cuts.send_replace(cut);
        self.with(|state| state.flowing = Arc::default());
    }

    /// Hits every HTTP/2 connection that is open now.
    pub fn inject(&self, fault: Http2Fault) {
        self.shared.http2_faults.send_replace(fault);
    }

    /// Cleanly ends each open watch whose URI holds this text, as its timeout would.
    pub fn end_watches(&self, uri_part: &str) {
        self.shared.watch_ends.send_replace(uri_part.into());
    }

    pub fn requests(&self) -> Vec<Request> {
        self.with(|state| state.requests.clone())
    }

    pub fn requests_since(&self, moment: Instant) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.at >= moment).collect()
    }

    pub fn watches_since(&self, moment: Instant) -> Vec<Request> {
        self.requests_since(moment).into_iter().filter(Request::is_watch).collect()
    }

    /// How many frames of this kind clients have sent.
    pub fn count_frames(&self, kind: Frame) -> usize {
        self.with(|state| state.frames.iter().filter(|frame| **frame == kind).count())
    }

    pub fn flowing_watches(&self) -> usize {
        self.with(|state| Arc::strong_count(&state.flowing) - 1)
    }

    pub fn open_http2_connections(&self) -> usize {
        self.with(|state| Arc::strong_count(&state.open_http2) - 1)
    }

    /// Moves to a certificate from a new CA. The result writes that CA to the client's file.
    pub fn rotate_ca(&self) -> impl FnOnce() + use<> {
        let ((ca, tls), file) = (new_authority(), self.ca_file.clone());
        self.with(|state| state.tls = tls);
        move || scratch::replace(&file, ca)
    }
}

fn new_authority() -> (String, ServerConfig) {
    let authority = certificates::authority();
    (authority.pem(), certificates::server_config(rcgen::CertificateParams::default(), &authority))
}
