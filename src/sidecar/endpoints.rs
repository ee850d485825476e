//! What each path answers, in kube-apiserver's health format.

mod page_cache;

use std::{
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{Method, Response, StatusCode, Uri, header};
use http_body_util::Either;
use tokio::sync::{mpsc, oneshot, watch};

use self::page_cache::{PageBody, PageCache};
use super::{Sidecar, metrics, status::SidecarStatus, watchdog::Watchdog};
use crate::{
    health::{probes::Probe, report::Report},
    text::one_line,
};

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const PAGE_QUEUE: usize = 16;
const PAGE_DEADLINE: Duration = Duration::from_secs(5);
/// Each gets a line in the answer, which a long `?exclude=` would otherwise make 60 times the size of the request.
const MOST_UNKNOWN_CHECKS: usize = 10;

/// A short text, or a page.
type Body = Either<String, PageBody>;

/// A page that is rendered from the state, by the thread that owns it.
#[derive(Clone, Copy)]
pub enum Page {
    Status,
    /// `/statusz?brief`, for the exec probes. They ask every few seconds while they fail.
    BriefStatus,
    Metrics,
}

pub type PageRequest = (Page, oneshot::Sender<String>);

impl Page {
    pub(super) fn render(self, sidecar: &Sidecar, report: &Report) -> String {
        let json = |status| serde_json::to_string(&status).unwrap_or_default() + "\n";
        match self {
            Self::Status => json(SidecarStatus::full(sidecar, report)),
            Self::BriefStatus => json(SidecarStatus::brief(sidecar, report)),
            Self::Metrics => {
                metrics::render(&SidecarStatus::without_watches(sidecar, report), &sidecar.store.read().watches)
            }
        }
    }
}

/// The check on the sidecar itself, which no report can decide: a stuck sidecar makes no reports.
const SELF_CHECK: &str = "self";

/// The checks of a probe: the report's, and the sidecar's own.
fn checks_of(probe: Probe) -> impl Iterator<Item = &'static str> {
    let own = (probe != Probe::Startup).then_some(SELF_CHECK);
    probe.checks().iter().copied().chain(own)
}

/// What the port answers from. The tasks' thread writes it, and the port's thread reads it.
pub struct HttpState {
    pub watchdog: Watchdog,
    report: watch::Sender<Arc<Report>>,
    stopping: AtomicBool,
    pages: mpsc::Sender<PageRequest>,
    status_cache: PageCache,
    brief_status_cache: PageCache,
    metrics_cache: PageCache,
}

impl HttpState {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<PageRequest>) {
        let (pages, requests) = mpsc::channel(PAGE_QUEUE);
        let http = Self {
            watchdog: Watchdog::default(),
            report: watch::Sender::default(),
            stopping: AtomicBool::new(false),
            pages,
            status_cache: PageCache::default(),
            brief_status_cache: PageCache::default(),
            metrics_cache: PageCache::default(),
        };
        (Arc::new(http), requests)
    }

    pub fn publish(&self, report: Arc<Report>) {
        self.report.send_replace(report);
    }

    pub fn begin_shutdown(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Whether a probe passes with this report, the sidecar's own check included.
    pub fn passes(&self, probe: Probe, report: &Report) -> bool {
        checks_of(probe).all(|check| self.failure(probe, check, report).is_none())
    }

    pub async fn answer(&self, method: &Method, uri: &Uri) -> Response<Body> {
        if method != Method::GET && method != Method::HEAD {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n".into());
            response.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let path = uri.path().trim_matches('/');
        let (name, check) = path.split_once('/').unwrap_or((path, ""));
        let probe = match (name, check) {
            ("livez", _) => Probe::Live,
            ("readyz", _) => Probe::Ready,
            ("startupz", _) => Probe::Startup,
            ("statusz", "") if uri.query() == Some("brief") => return self.page(Page::BriefStatus).await,
            ("statusz", "") => return self.page(Page::Status).await,
            ("metrics", "") => return self.page(Page::Metrics).await,
            _ => return not_found(),
        };
        let checks: Vec<_> = checks_of(probe).filter(|known| check.is_empty() || check == *known).collect();
        if checks.is_empty() { not_found() } else { self.probe(probe, name, &checks, uri.query().unwrap_or_default()) }
    }

    fn probe(&self, probe: Probe, name: &str, checks: &[&str], query: &str) -> Response<Body> {
        let query: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        let excluded = query.iter().filter(|(key, _)| key == "exclude").flat_map(|(_, names)| names.split(','));
        let report = self.report.borrow().clone();
        let mut body = String::new();
        let mut failed = false;
        for check in checks {
            let _ = if excluded.clone().any(|name| name == *check) {
                writeln!(body, "[+]{check} excluded: ok")
            } else if let Some(failure) = self.failure(probe, check, &report) {
                failed = true;
                writeln!(body, "[-]{check} failed: {failure}")
            } else {
                writeln!(body, "[+]{check} ok")
            };
        }
        for unknown in excluded.filter(|name| !checks.contains(name)).take(MOST_UNKNOWN_CHECKS) {
            let _ = writeln!(
                body,
                "warn: some health checks cannot be excluded: no matches for {:?}",
                one_line(unknown, 40)
            );
        }
        match (failed, query.iter().any(|(key, _)| key == "verbose")) {
            (true, _) => text(StatusCode::INTERNAL_SERVER_ERROR, format!("{body}{name} check failed\n")),
            (false, true) => text(StatusCode::OK, format!("{body}{name} check passed\n")),
            (false, false) => text(StatusCode::OK, "ok".into()),
        }
    }

    fn failure(&self, probe: Probe, check: &str, report: &Report) -> Option<String> {
        if check != SELF_CHECK {
            return report.failure(probe, check);
        }
        let is_stopping = probe == Probe::Ready && self.stopping.load(Ordering::Relaxed);
        self.watchdog.failure().or(is_stopping.then(|| "ShuttingDown: the sidecar was told to stop".into()))
    }

    async fn page(&self, page: Page) -> Response<Body> {
        let (cache, format) = match page {
            Page::Status => (&self.status_cache, JSON),
            Page::BriefStatus => (&self.brief_status_cache, JSON),
            Page::Metrics => (&self.metrics_cache, metrics::FORMAT),
        };
        let render = async {
            let (reply, rendered) = oneshot::channel();
            // With the queue full, `reply` is dropped, and the wait below fails at once.
            let _ = self.pages.try_send((page, reply));
            rendered.await
        };
        match tokio::time::timeout(PAGE_DEADLINE, cache.get(render)).await {
            Ok(Ok(body)) => respond(StatusCode::OK, format, Body::Right(body)),
            _ => text(StatusCode::SERVICE_UNAVAILABLE, "busy or stuck: see /livez/self\n".into()),
        }
    }
}

fn not_found() -> Response<Body> {
    text(StatusCode::NOT_FOUND, "not found: try /livez, /readyz, /startupz, /statusz or /metrics\n".into())
}

fn text(status: StatusCode, body: String) -> Response<Body> {
    respond(status, TEXT, Body::Left(body))
}

fn respond(status: StatusCode, format: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(format));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, header::HeaderValue::from_static("nosniff"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn livez(http: &HttpState) -> (u16, String) {
        let response = http.answer(&Method::GET, &Uri::from_static("/livez/self")).await;
        let (head, Body::Left(body)) = response.into_parts() else { panic!("a probe answers with a short text") };
        (head.status.as_u16(), body)
    }

    #[tokio::test]
    async fn a_task_that_panics_fails_livez_even_if_the_panic_cannot_be_written() {
        let (http, _) = HttpState::new();
        assert_eq!(livez(&http).await, (200, "ok".into()));
        let watchdog = http.watchdog.clone();
        let (_until_the_end, test_ended) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            let (blocked, report) = (std::thread::current().id(), std::panic::take_hook());
            let test_ended = std::sync::Mutex::new(test_ended);
            std::panic::set_hook(Box::new(move |panic| {
                if std::thread::current().id() == blocked {
                    test_ended.lock().unwrap().recv().unwrap_err();
                }
                report(panic);
            }));
            watchdog.guard_this_thread("gathering");
            crate::block_on(async { Ok(tokio::task::spawn_local(async { panic!("on purpose") }).await.is_ok()) })
        });
        let failed = async {
            while livez(&http).await.0 == 200 {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_mins(1), failed).await.unwrap();
        assert!(livez(&http).await.1.contains("the gathering loop has panicked"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_hangs_fails_livez_until_it_is_heard_from() {
        let (http, _) = HttpState::new();
        let heartbeat = http.watchdog.heartbeat("reviews");
        heartbeat.beat(Duration::from_secs(10));
        tokio::time::advance(Duration::from_secs(40)).await;
        assert_eq!(livez(&http).await.0, 200);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(matches!(livez(&http).await, (500, body) if body.contains("the reviews loop is stuck")));
        heartbeat.beat(Duration::ZERO);
        assert_eq!(livez(&http).await.0, 200);
    }
}
