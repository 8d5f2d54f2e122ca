//! A node's background loops. Each is a named task, so that none waits for another.

use std::{cell::RefCell, collections::HashMap, fmt::Display};

use tokio::task::{Id, JoinSet};

tokio::task_local! {
    /// The worker's name, and those of its steps that failed when they last ran.
    static WORKER: (&'static str, RefCell<Vec<&'static str>>);
}

/// Dropping it stops them all.
#[derive(Default)]
pub struct Workers {
    tasks: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Workers {
    pub fn spawn(&mut self, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        let task = (self.tasks).spawn(WORKER.scope((name, RefCell::default()), work));
        self.names.insert(task.id(), name);
    }

    /// Waits until a worker returns or panics, which none should, and says which and why.
    pub async fn first_to_stop(&mut self) -> String {
        match self.tasks.join_next_with_id().await {
            Some(Ok((id, ()))) => self.names[&id].to_owned(),
            Some(Err(error)) => format!("{}: {error}", self.names[&error.id()]),
            None => std::future::pending().await,
        }
    }

    pub async fn shutdown(mut self) {
        self.tasks.shutdown().await;
    }
}

pub trait LogFailure<T> {
    /// For a step that a worker repeats. Only its first failure in a row is a warning, so that an
    /// outage does not flood the log.
    fn or_log(self, step: &'static str) -> Option<T>;
}

impl<T, E: Display> LogFailure<T> for Result<T, E> {
    fn or_log(self, step: &'static str) -> Option<T> {
        let (worker, failed_before) = note(step, self.is_err());
        match (&self, failed_before) {
            (Err(error), false) => tracing::warn!(worker, step, %error, "background work fails"),
            (Err(error), true) => tracing::debug!(worker, step, %error, "background work fails"),
            (Ok(_), true) => tracing::info!(worker, step, "background work succeeds again"),
            (Ok(_), false) => {}
        }
        self.ok()
    }
}

/// Returns the worker's name, and whether the step failed the time before.
fn note(step: &'static str, has_failed: bool) -> (&'static str, bool) {
    let noted = WORKER.try_with(|(name, failing)| {
        let mut failing = failing.borrow_mut();
        let failed_before = failing.contains(&step);
        failing.retain(|other| *other != step);
        failing.extend(has_failed.then_some(step));
        (*name, failed_before)
    });
    noted.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_worker_that_panics_is_named() {
        let mut workers = Workers::default();
        workers.spawn("steady", std::future::pending());
        workers.spawn("broken", async { panic!("on purpose") });
        let stopped = workers.first_to_stop().await;
        assert!(stopped.starts_with("broken: ") && stopped.contains("on purpose"));
    }

    #[test]
    fn each_step_remembers_only_its_last_outcome() {
        let outcomes = [
            ("a", true),
            ("b", true),
            ("a", true),
            ("a", false),
            ("a", true),
        ];
        let run = || outcomes.map(|(step, has_failed)| note(step, has_failed).1);
        let failed_before = WORKER.sync_scope(Default::default(), run);
        assert_eq!(failed_before, [false, false, true, true, false]);
    }
}
