//! This node's right to publish or to stream, timed on its own monotonic clock.

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub struct Lease(Mutex<Option<(Term, Instant)>>);

/// One unbroken stretch of the lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Term(u64);

impl Lease {
    /// `None` while the lease has run out.
    pub fn term(&self) -> Option<Term> {
        let (term, end) = (*self.0.lock())?;
        (Instant::now() < end).then_some(term)
    }

    pub fn extend_to(&self, new_end: Instant) {
        let mut lease = self.0.lock();
        let term = match *lease {
            Some((term, end)) if Instant::now() < end => term,
            Some((Term(lapsed), _)) => Term(lapsed + 1),
            None => Term::default(),
        };
        *lease = Some((term, new_end));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lapse_ends_the_term_even_if_the_lease_is_renewed_later() {
        let (lease, second) = (Lease::default(), Duration::from_secs(1));
        assert_eq!(lease.term(), None);
        lease.extend_to(Instant::now() + second);
        let first = lease.term().unwrap();
        lease.extend_to(Instant::now() + second * 2);
        tokio::time::advance(second).await;
        assert_eq!(lease.term(), Some(first));
        tokio::time::advance(second).await;
        assert_eq!(lease.term(), None);
        lease.extend_to(Instant::now() + second);
        assert_ne!(lease.term().unwrap(), first);
    }
}
