//! A client that hangs up drops its request's future, but a change must not stop half-way.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

/// Runs in its caller's task, and moves to one of its own only if it is dropped unfinished. With a task
/// from the start, each piece of the body and the reply would wake another task, often on another thread.
pub struct Unstoppable<'a, T: Send + 'static> {
    work: Option<BoxFuture<'static, T>>,
    tasks: &'a TaskTracker,
}

impl<'a, T: Send + 'static> Unstoppable<'a, T> {
    pub fn new(tasks: &'a TaskTracker, work: impl Future<Output = T> + Send + 'static) -> Self {
        let work = Some(work.boxed());
        Self { work, tasks }
    }
}

impl<T: Send + 'static> Future for Unstoppable<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let work = self.work.as_mut().expect("it is not polled after its end");
        let outcome = ready!(work.poll_unpin(context));
        self.work = None;
        Poll::Ready(outcome)
    }
}

impl<T: Send + 'static> Drop for Unstoppable<'_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            self.tasks.spawn_on(work, &runtime);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_that_is_dropped_half_way_runs_to_its_end() {
        let tasks = TaskTracker::new();
        let (go_on, waiting) = oneshot::channel();
        let (finish, finished) = oneshot::channel();
        let work = Unstoppable::new(&tasks, async { finish.send(waiting.await) });
        assert!(work.now_or_never().is_none());
        assert_eq!(tasks.len(), 1);
        go_on.send(7).unwrap();
        assert_eq!(finished.await, Ok(Ok(7)));
    }

    #[tokio::test]
    async fn work_that_is_awaited_needs_no_task() {
        let tasks = TaskTracker::new();
        assert_eq!(Unstoppable::new(&tasks, async { 7 }).await, 7);
        assert!(tasks.is_empty());
    }
}
