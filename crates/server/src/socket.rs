//! A socket whose writes fail once the client has taken nothing for too long, and whose reads
//! are bounded in size.

mod read_limit;

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};

use self::read_limit::{ReadLimit, SMALL_READ_BYTES};
use super::idle::Activity;

pub struct Socket<Inner> {
    inner: Inner,
    activity: Arc<Activity>,
    write_timeout: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    limit: ReadLimit,
}

impl<Inner: Unpin> Socket<Inner> {
    pub fn new(inner: Inner, activity: Arc<Activity>, write_timeout: Duration) -> Self {
        Self {
            inner,
            activity,
            write_timeout,
            stalled: None,
            limit: ReadLimit::new(),
        }
    }

    fn timed<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Inner>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        self.limit.note_write();
        let outcome = write(Pin::new(&mut self.inner), context);
        if outcome.is_ready() {
            self.stalled = None;
            return outcome;
        }
        let stalled = (self.stalled).get_or_insert_with(|| Box::pin(sleep(self.write_timeout)));
        ready!(stalled.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<Inner: AsyncRead + Unpin> AsyncRead for Socket<Inner> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if ready!(self.limit.poll_is_large(context)) {
            return Pin::new(&mut self.inner).poll_read(context, buffer);
        }
        let most = buffer.remaining().min(SMALL_READ_BYTES);
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(most));
        ready!(Pin::new(&mut self.inner).poll_read(context, &mut part))?;
        let count = part.filled().len();
        buffer.advance(count);
        let awaits_head = self.activity.awaits_head();
        self.limit.note_small_read(count, awaits_head);
        Poll::Ready(Ok(()))
    }
}

impl<Inner: AsyncWrite + Unpin> AsyncWrite for Socket<Inner> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.timed(context, |inner, context| inner.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.timed(context, |inner, context| {
            inner.poll_write_vectored(context, slices)
        })
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.timed(context, Inner::poll_flush))?;
        self.activity.flushed();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.timed(context, Inner::poll_shutdown)
    }
}
