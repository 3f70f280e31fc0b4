//! The sandboxes of one workspace, each with its idle workers.
//!
//! There is usually one. After the configuration has changed, commands that were judged before
//! still run under the old plan, and need not start in order. So the order of launches does not
//! tell which plan is the present one. What does is that the configuration and each such command
//! hold on to their plan: a sandbox whose plan nobody holds can get no further command.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use crate::sandbox::Plan;

const IDLE_LIFE: Duration = Duration::from_secs(30);

/// `W` is a worker.
pub struct Sandboxes<W>(Vec<Sandbox<W>>);

struct Sandbox<W> {
    /// `None`: commands are not confined.
    plan: Option<Plan>,
    /// The copies of `plan` that launches have brought. Each load of the configuration makes one.
    copies: Vec<Weak<Plan>>,
    /// The most recently used is last.
    idle: Vec<IdleWorker<W>>,
}

struct IdleWorker<W> {
    worker: W,
    since: Instant,
}

impl<W> Default for Sandboxes<W> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<W> Sandboxes<W> {
    pub fn take(&mut self, plan: &Option<Arc<Plan>>) -> Option<W> {
        Some(self.under(plan).idle.pop()?.worker)
    }

    pub fn put(&mut self, plan: &Option<Arc<Plan>>, worker: W, now: Instant) {
        let idle = IdleWorker { worker, since: now };
        self.under(plan).idle.push(idle);
    }

    /// Drops the workers that have been idle for long, and the sandboxes that were replaced.
    pub fn retire(&mut self, now: Instant) {
        // A lone one stays, because a reload that changes something else brings its plan again.
        if self.0.len() > 1 {
            self.0.retain(Sandbox::can_get_commands);
        }
        for sandbox in &mut self.0 {
            sandbox.idle.retain(|idle| now - idle.since < IDLE_LIFE);
        }
        self.0.retain(|sandbox| !sandbox.idle.is_empty());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn under(&mut self, plan: &Option<Arc<Plan>>) -> &mut Sandbox<W> {
        if let Some(copy) = plan
            && let Some(index) = self.0.iter().position(|sandbox| sandbox.knows(copy))
        {
            return &mut self.0[index];
        }
        let has_equal_plan = |sandbox: &Sandbox<W>| sandbox.plan.as_ref() == plan.as_deref();
        let index = match self.0.iter().position(has_equal_plan) {
            Some(index) => index,
            None => {
                self.0.retain(Sandbox::can_get_commands);
                self.0.push(Sandbox {
                    plan: plan.as_deref().cloned(),
                    copies: Vec::new(),
                    idle: Vec::new(),
                });
                self.0.len() - 1
            }
        };
        let sandbox = &mut self.0[index];
        sandbox.copies.retain(is_held);
        sandbox.copies.extend(plan.as_ref().map(Arc::downgrade));
        sandbox
    }
}

impl<W> Sandbox<W> {
    fn knows(&self, copy: &Arc<Plan>) -> bool {
        let mut addresses = self.copies.iter().map(Weak::as_ptr);
        addresses.any(|address| address == Arc::as_ptr(copy))
    }

    fn can_get_commands(&self) -> bool {
        self.plan.is_none() || self.copies.iter().any(is_held)
    }
}

fn is_held(copy: &Weak<Plan>) -> bool {
    copy.strong_count() > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(folder: &str) -> Option<Arc<Plan>> {
        Some(Arc::new(Plan {
            writable: vec![folder.into()],
            ..Plan::default()
        }))
    }

    #[test]
    fn a_launch_under_an_older_plan_costs_the_newer_one_no_worker() {
        let (old, new, now) = (plan("/old"), plan("/new"), Instant::now());
        let mut sandboxes = Sandboxes::default();
        sandboxes.put(&new, "new", now);
        assert_eq!(sandboxes.take(&old), None);
        sandboxes.put(&old, "old", now);
        sandboxes.retire(now);
        assert_eq!(sandboxes.take(&new), Some("new"));
        assert_eq!(sandboxes.take(&new), None);
        assert_eq!(sandboxes.take(&old), Some("old"));
    }

    #[test]
    fn a_replaced_sandbox_goes_once_nobody_holds_its_plan() {
        let (old, new, now) = (plan("/old"), plan("/new"), Instant::now());
        let mut sandboxes = Sandboxes::default();
        sandboxes.put(&new, "new", now);
        sandboxes.put(&old, "old", now);
        drop(old);
        sandboxes.retire(now);
        assert_eq!(sandboxes.take(&plan("/old")), None);
        assert_eq!(sandboxes.take(&new), Some("new"));
    }

    #[test]
    fn a_reload_with_an_equal_plan_keeps_the_workers() {
        let now = Instant::now();
        let mut sandboxes = Sandboxes::default();
        sandboxes.put(&plan("/same"), "kept", now);
        sandboxes.retire(now);
        assert_eq!(sandboxes.take(&plan("/same")), Some("kept"));
    }

    #[test]
    fn the_latest_worker_is_reused_and_the_others_retire() {
        let now = Instant::now();
        let mut sandboxes = Sandboxes::default();
        sandboxes.put(&None, "expired", now);
        sandboxes.put(&None, "earlier", now + IDLE_LIFE / 2);
        sandboxes.put(&None, "latest", now + IDLE_LIFE);
        sandboxes.retire(now + IDLE_LIFE);
        assert_eq!(sandboxes.take(&None), Some("latest"));
        assert_eq!(sandboxes.take(&None), Some("earlier"));
        sandboxes.retire(now + IDLE_LIFE);
        assert!(sandboxes.is_empty());
    }
}
