//! Work that would hold up the threads that serve requests.

pub const LARGE_BYTES: usize = 256 * 1024;

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Cancelled: the runtime is stopping, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Handing work to another thread costs more than a small input takes to process.
pub async fn off_thread_if_large<T: Send + 'static>(
    input_bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if input_bytes < LARGE_BYTES {
        work()
    } else {
        off_thread(work).await
    }
}
