//! Bounds the memory that `/statusz` and `/metrics` take while they are sent, however many clients do not read them.
//!
//! Clients that ask together share one copy of a page, and only a few copies exist at once. No client is refused or
//! made to wait for room: it either takes the place of the oldest copy's readers, or shares the newest copy.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::{sync::OnceCell, time::Instant};

const MOST_COPIES: usize = 3;
/// A client has at least this long to read a page. It is also the most by which a shared copy is out of date.
const TIME_TO_READ: Duration = Duration::from_secs(2);
/// What one connection holds of a page at a time.
const CHUNK_SIZE: usize = 8192;

/// A rendered page. It is emptied when it has to make room, which cuts off those who are still reading it.
type Text = Mutex<String>;

/// The copies of one page.
#[derive(Default)]
pub struct PageCache {
    /// The answer for all who ask before the next rendering begins.
    next: Mutex<Arc<OnceCell<PageBody>>>,
    /// Oldest first. Locked during a rendering.
    copies: tokio::sync::Mutex<VecDeque<PageCopy>>,
}

struct PageCopy {
    /// Freed as soon as its last reader is done.
    text: Weak<Text>,
    last_handed_out: Instant,
}

impl PageCache {
    /// Awaits `render` unless a copy can be shared.
    pub async fn get<E>(&self, render: impl Future<Output = Result<String, E>>) -> Result<PageBody, E> {
        let answer = lock(&self.next).clone();
        answer.get_or_try_init(|| self.share_or_render(render)).await.cloned()
    }

    async fn share_or_render<E>(&self, render: impl Future<Output = Result<String, E>>) -> Result<PageBody, E> {
        let mut copies = self.copies.lock().await;
        *lock(&self.next) = Arc::default();

        copies.retain(|copy| copy.text.strong_count() > 0);
        if copies.len() >= MOST_COPIES {
            let oldest = copies.pop_front_if(|oldest| oldest.last_handed_out.elapsed() >= TIME_TO_READ);
            if let Some(oldest) = oldest {
                oldest.discard();
            } else if let Some(shared) = copies.back_mut().and_then(PageCopy::share) {
                return Ok(shared);
            }
        }
        let text = Arc::new(Mutex::new(render.await?));
        copies.push_back(PageCopy { text: Arc::downgrade(&text), last_handed_out: Instant::now() });
        Ok(PageBody::new(text))
    }
}

impl PageCopy {
    fn share(&mut self) -> Option<PageBody> {
        self.last_handed_out = Instant::now();
        self.text.upgrade().map(PageBody::new)
    }

    fn discard(self) {
        if let Some(text) = self.text.upgrade() {
            *lock(&text) = String::new();
        }
    }
}

/// One client's place in a page. It hands out copied chunks, because a slice would keep the whole page in memory.
#[derive(Clone)]
pub struct PageBody {
    text: Arc<Text>,
    length: usize,
    sent: usize,
}

impl PageBody {
    fn new(text: Arc<Text>) -> Self {
        let length = lock(&text).len();
        Self { text, length, sent: 0 }
    }

    fn next_chunk(&mut self) -> io::Result<Bytes> {
        let end = self.length.min(self.sent + CHUNK_SIZE);
        let chunk = lock(&self.text).as_bytes().get(self.sent..end).map(Bytes::copy_from_slice);
        self.sent = end;
        chunk.ok_or_else(|| io::ErrorKind::TimedOut.into())
    }
}

impl Body for PageBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready((self.sent < self.length).then(|| self.next_chunk().map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.length - self.sent) as u64)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::future::join_all;
    use http_body_util::BodyExt;
    use tokio::{task::yield_now, time::advance};

    use super::*;

    /// Asks for the page at a moment when it would be rendered as `text`.
    async fn ask(cache: &PageCache, text: &str) -> PageBody {
        let render = async {
            yield_now().await;
            Ok::<_, Infallible>(text.to_owned())
        };
        cache.get(render).await.unwrap()
    }

    /// `None` when the client is cut off.
    async fn read(body: PageBody) -> Option<String> {
        Some(String::from_utf8(body.collect().await.ok()?.to_bytes().into()).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn clients_that_read_each_get_a_whole_new_page() {
        let cache = PageCache::default();
        for length in [0, 1, CHUNK_SIZE / 2, CHUNK_SIZE, 3 * CHUNK_SIZE + 1] {
            let page = format!("<{}>", "é".repeat(length));
            assert_eq!(read(ask(&cache, &page).await).await, Some(page));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn clients_that_ask_during_a_rendering_share_the_next_one() {
        let cache = PageCache::default();
        let pages = join_all(["a", "b", "c", "d"].map(async |text| read(ask(&cache, text).await).await.unwrap())).await;
        assert_eq!(pages, ["a", "b", "b", "b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn unread_copies_are_shared_until_the_oldest_has_had_its_time() {
        let cache = PageCache::default();
        let [a, b, _c] = [ask(&cache, "a").await, ask(&cache, "b").await, ask(&cache, "c").await];
        advance(TIME_TO_READ / 2).await;
        let latecomer = ask(&cache, "d").await;

        advance(TIME_TO_READ / 2).await;
        let [e, _f, g] = [ask(&cache, "e").await, ask(&cache, "f").await, ask(&cache, "g").await];
        assert_eq!((read(a).await, read(b).await), (None, None));
        assert_eq!(read(latecomer).await.unwrap(), "c");
        assert_eq!([read(e).await.unwrap(), read(g).await.unwrap()], ["e", "f"]);
    }
}
