//! A proxy on loopback that ends TLS, so that it can fail single requests as well as connections.
//!
//! It writes HTTP by hand, because a library would refuse to write it wrongly.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use http_body_util::BodyExt;
use test_support::{Cluster, Kubeconfig, scratch};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::certificates;
use crate::reply::{Reply, STREAM_HEAD};

/// Where even an endless event stops.
pub const ENDLESS_MIB: usize = 64;

#[derive(Clone, Copy)]
pub enum Cut {
    Reset,
    /// No FIN and no RST: whatever the client sends is dropped.
    Silent,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub uri: String,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true")
    }

    pub fn is_list(&self) -> bool {
        self.uri.contains("limit=")
    }
}

type Rule = Box<dyn FnMut(&Request) -> Reply + Send>;

pub struct State {
    rule: Rule,
    tls: TlsAcceptor,
    requests: Vec<Request>,
    /// New connections are closed at once.
    pub down: bool,
    /// For connections opened from now on.
    pub idle_limit: Option<(Duration, Cut)>,
    pub connections: usize,
    pub idle_cuts: usize,
    /// Shared with each watch whose events reach the client.
    flowing: Arc<()>,
    /// The most that a client has taken of an endless event.
    pub endless_mib: usize,
}

pub struct Gateway {
    pub kubeconfig: Kubeconfig,
    state: Arc<Mutex<State>>,
    cuts: watch::Sender<Cut>,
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
        let rule = Box::new(|_: &Request| Reply::Forward);
        let state = State {
            rule,
            tls,
            requests: Vec::new(),
            down: false,
            idle_limit: None,
            connections: 0,
            idle_cuts: 0,
            flowing: Arc::default(),
            endless_mib: 0,
        };
        let (stop, stopped) = oneshot::channel();
        let state = Arc::new(Mutex::new(state));
        let cuts = watch::Sender::new(Cut::Reset);
        let accepting = accept(listener, upstream, state.clone(), cuts.clone());
        std::thread::spawn(|| {
            crate::fixture::block_on(async {
                tokio::select! { () = accepting => (), _ = stopped => () }
            });
        });
        Self { kubeconfig, state, cuts, ca_file, _stop: stop }
    }

    pub fn with<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        visit(&mut self.state.lock().unwrap())
    }

    pub fn answer(&self, rule: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.with(|state| state.rule = Box::new(rule));
    }

    /// Answers the requests that `hits` picks with each of `replies` in turn, and forwards the rest.
    pub fn fail(&self, mut hits: impl FnMut(&Request) -> bool + Send + 'static, replies: Vec<Reply>) {
        let mut replies = replies.into_iter().cycle();
        self.answer(move |request| if hits(request) { replies.next().unwrap() } else { Reply::Forward });
    }

    pub fn restore(&self) {
        self.answer(|_| Reply::Forward);
        self.with(|state| state.down = false);
    }

    /// Cuts every connection that is open now.
    pub fn cut(&self, cut: Cut) {
        self.cuts.send_replace(cut);
        self.with(|state| state.flowing = Arc::default());
    }

    pub fn requests_since(&self, moment: Instant) -> Vec<Request> {
        self.with(|state| state.requests.iter().filter(|request| request.at >= moment).cloned().collect())
    }

    pub fn flowing_watches(&self) -> usize {
        self.with(|state| Arc::strong_count(&state.flowing) - 1)
    }

    /// Moves to a certificate from a new CA. The result writes that CA to the client's file.
    pub fn rotate_ca(&self) -> impl FnOnce() + use<> {
        let ((ca, tls), file) = (new_authority(), self.ca_file.clone());
        self.with(|state| state.tls = tls);
        move || scratch::replace(&file, ca)
    }
}

fn new_authority() -> (String, TlsAcceptor) {
    let authority = certificates::authority();
    (authority.pem(), certificates::acceptor(rcgen::CertificateParams::default(), &authority))
}

async fn accept(
    listener: std::net::TcpListener,
    upstream: kube::Config,
    state: Arc<Mutex<State>>,
    cuts: watch::Sender<Cut>,
) {
    let (listener, upstream) = (TcpListener::from_std(listener).unwrap(), kube::Client::try_from(upstream).unwrap());
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut now = state.lock().unwrap();
        now.connections += 1;
        if !now.down {
            let flow = Flow { upstream: upstream.clone(), state: state.clone(), traffic: watch::Sender::new(()) };
            tokio::spawn(flow.run(socket, cuts.subscribe()));
        }
    }
}

type Reader<'a> = BufReader<ReadHalf<TlsStream<&'a mut TcpStream>>>;
type Writer<'a> = WriteHalf<TlsStream<&'a mut TcpStream>>;

/// One client's connection.
struct Flow {
    upstream: kube::Client,
    state: Arc<Mutex<State>>,
    traffic: watch::Sender<()>,
}

impl Flow {
    async fn run(self, mut socket: TcpStream, mut cuts: watch::Receiver<Cut>) {
        let cut = tokio::select! {
            _ = self.serve_requests(&mut socket) => return,
            _ = cuts.changed() => *cuts.borrow(),
            cut = self.idle() => cut,
        };
        match cut {
            Cut::Reset => {
                let _ = socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO));
            }
            Cut::Silent => {
                let _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
            }
        }
    }

    async fn idle(&self) -> Cut {
        let idle_limit = self.state.lock().unwrap().idle_limit;
        let Some((limit, cut)) = idle_limit else { return std::future::pending().await };
        let mut traffic = self.traffic.subscribe();
        while timeout(limit, traffic.changed()).await.is_ok() {}
        self.state.lock().unwrap().idle_cuts += 1;
        cut
    }

    async fn serve_requests(&self, socket: &mut TcpStream) -> Result<()> {
        let tls = self.state.lock().unwrap().tls.clone();
        let (reader, mut writer) = tokio::io::split(tls.accept(socket).await?);
        let mut reader = BufReader::new(reader);
        loop {
            let message = read_request(&mut reader).await?;
            let request = Request { at: Instant::now(), uri: message.uri().to_string() };
            let reply = {
                let state = &mut *self.state.lock().unwrap();
                state.requests.push(request.clone());
                (state.rule)(&request)
            };
            // The client sends nothing while it waits, so anything from it means that it has left.
            tokio::select! {
                biased;
                result = self.respond(&mut writer, &request, message, reply) => result?,
                _ = reader.fill_buf() => return Ok(()),
            }
        }
    }

    /// An error ends the connection.
    async fn respond(
        &self,
        writer: &mut Writer<'_>,
        request: &Request,
        message: http::Request<kube::client::Body>,
        reply: Reply,
    ) -> Result<()> {
        match &reply {
            Reply::Script(pieces) => return self.write_pieces(writer, pieces).await,
            Reply::Endless => return self.never_end(writer).await,
            Reply::Delay(delay) => sleep(*delay).await,
            _ => {}
        }
        let (head, mut body) = self.upstream.send(message).await?.into_parts();
        let passed = ["content-type", "etag", "retry-after"].into_iter();
        let passed = passed.filter_map(|name| Some(format!("{name}: {}\r\n", head.headers.get(name)?.to_str().ok()?)));
        let start = format!("HTTP/1.1 {}\r\n{}", head.status, passed.collect::<String>());
        if head.status == 304 {
            let whole = format!("{start}\r\n");
            return self.send(writer, whole.as_bytes()).await;
        }
        self.send(writer, format!("{start}transfer-encoding: chunked\r\n\r\n").as_bytes()).await?;
        let _flowing = request.is_watch().then(|| self.state.lock().unwrap().flowing.clone());
        let life = if let Reply::EndAfter(life) = reply { life } else { Duration::MAX };
        let opened = Instant::now();
        while let Ok(Some(frame)) = timeout(life.saturating_sub(opened.elapsed()), body.frame()).await {
            let Some(data) = frame?.into_data().ok().filter(|data| !data.is_empty()) else { continue };
            let chunk = [format!("{:x}\r\n", data.len()).as_bytes(), &data, b"\r\n"].concat();
            if matches!(reply, Reply::Half) {
                self.send(writer, &chunk[..chunk.len() / 2]).await?;
                bail!("half a response");
            }
            self.send(writer, &chunk).await?;
        }
        self.send(writer, b"0\r\n\r\n").await
    }

    async fn write_pieces(&self, writer: &mut Writer<'_>, pieces: &[(Duration, Vec<u8>)]) -> Result<()> {
        for (pause, bytes) in pieces {
            sleep(*pause).await;
            self.send(writer, bytes).await?;
        }
        writer.shutdown().await?;
        bail!("the script is over")
    }

    async fn never_end(&self, writer: &mut Writer<'_>) -> Result<()> {
        self.send(writer, format!(r#"{STREAM_HEAD}{{"type":"ADDED","object":{{"kind":""#).as_bytes()).await?;
        let mebibyte = vec![b'x'; 1 << 20];
        for sent in 1..=ENDLESS_MIB {
            self.send(writer, &mebibyte).await?;
            let most = &mut self.state.lock().unwrap().endless_mib;
            *most = sent.max(*most);
        }
        std::future::pending().await
    }

    async fn send(&self, writer: &mut Writer<'_>, bytes: &[u8]) -> Result<()> {
        self.traffic.send_replace(());
        writer.write_all(bytes).await?;
        Ok(writer.flush().await?)
    }
}

async fn read_request(reader: &mut Reader<'_>) -> Result<http::Request<kube::client::Body>> {
    let mut lines = (&mut *reader).lines();
    let start = lines.next_line().await?.context("closed")?;
    let [method, uri, _] = start.split(' ').collect::<Vec<_>>()[..] else { bail!("not HTTP: {start}") };
    let (mut request, mut body) = (http::Request::builder().method(method).uri(uri), Vec::new());
    while let Some((name, value)) = lines.next_line().await?.context("closed")?.split_once(": ") {
        match name {
            "host" => {}
            "content-length" => body.resize(value.parse()?, 0),
            _ => request = request.header(name, value),
        }
    }
    reader.read_exact(&mut body).await?;
    Ok(request.body(body.into())?)
}
