//! Limits how many requests start at once, without letting slow ones hold up the rest.

use std::time::Duration;

use tokio::{sync::Semaphore, time::timeout};

/// How long a request keeps its permit, which is longer than an ordinary list takes.
/// With 8 permits, 32 requests start each second even if all of them hang.
const PERMIT_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Throttle {
    permits: Semaphore,
}

impl Throttle {
    pub fn new(permits: usize) -> Self {
        Self { permits: Semaphore::new(permits) }
    }

    /// Waits for a permit and runs `work`. Work that takes long gives the permit back, and goes on without it.
    pub async fn run<T>(&self, work: impl AsyncFnOnce() -> T) -> T {
        let permit = self.permits.acquire().await;
        // Boxed only now, so that waiting callers do not each hold the memory of a request.
        let mut work = Box::pin(work());
        if let Ok(result) = timeout(PERMIT_TIMEOUT, &mut work).await {
            return result;
        }
        drop(permit);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn quick_work_stays_within_the_permits() {
        let throttle = Throttle::new(2);
        let running = Cell::new(0);
        let work = async || {
            running.set(running.get() + 1);
            sleep(PERMIT_TIMEOUT / 2).await;
            running.replace(running.get() - 1)
        };
        let at_once = join_all((0..10).map(|_| throttle.run(&work))).await;
        assert_eq!(at_once.into_iter().max(), Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_hangs_is_overtaken_and_still_finishes() {
        let throttle = Throttle::new(1);
        let finished = RefCell::new(Vec::new());
        let work = async |seconds| {
            throttle.run(async || sleep(Duration::from_secs(seconds)).await).await;
            finished.borrow_mut().push(seconds);
        };
        join_all([30, 20, 0].map(&work)).await;
        assert_eq!(finished.into_inner(), [0, 20, 30]);
    }
}
