//! What a task knows about its place in the topology.

use std::fmt::Display;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, SystemTime};

use downpour_engine::metrics::Level;

use crate::runtime::{Shared, Slot};
use crate::{Collector, Component, Config, TaskId, WorkerContext};

/// A task's view of the topology. Clones can be kept, and used from any thread.
#[derive(Clone)]
#[doc(alias = "TopologyContext")]
pub struct Context {
    pub(crate) shared: Arc<Shared>,
    pub(crate) task: TaskId,
}

impl Context {
    /// This task's id.
    #[doc(alias = "getThisTaskId")]
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// Which of its component's tasks this is, from 0.
    #[doc(alias = "getThisTaskIndex")]
    pub fn task_index(&self) -> usize {
        (self.task - self.component().tasks().start) as usize
    }

    /// The component that this task belongs to.
    #[doc(alias("getThisComponentId", "getThisSources", "getThisStreams"))]
    pub fn component(&self) -> &Component {
        &self.components()[self.slot().component]
    }

    /// All of the topology's components, in the order of their ids.
    #[doc(alias("getComponentIds", "getTaskToComponent", "getThisTargets"))]
    pub fn components(&self) -> &[Component] {
        &self.shared.plan.components
    }

    /// The tasks of a component; none if there is no such component.
    #[doc(alias = "getComponentTasks")]
    pub fn tasks_of(&self, component: &str) -> std::ops::Range<TaskId> {
        self.shared.plan.find(component).map_or(0..0, Component::tasks)
    }

    /// The worker that this task runs in.
    pub fn worker(&self) -> WorkerContext<'_> {
        WorkerContext(&self.shared)
    }

    /// The defaults, the topology's settings and the component's. Later ones win.
    #[doc(alias = "getConf")]
    pub fn config(&self) -> &Config {
        self.component().config()
    }

    /// The time. In [`Local`](crate::Local) mode it starts at 1970 and moves only when the test says so.
    pub fn now(&self) -> SystemTime {
        self.shared.clock.wall()
    }

    /// Has a spout's `next_tuple` or a bolt's [`woken`](crate::Bolt::woken) called soon after each wake.
    pub fn waker(&self) -> Waker {
        Arc::new(TaskWaker(self.clone())).into()
    }

    /// Wakes the task once `delay` has passed. Only the earliest wish is kept, so ask again when woken.
    pub fn wake_after(&self, delay: Duration) {
        self.slot().set_alarm(self.shared.clock.now().saturating_add(delay));
        self.shared.wake(self.task);
    }

    /// A bolt's collector, for use on another thread.
    pub fn collector(&self) -> Collector {
        Collector::new(self.clone(), false)
    }

    /// Tells the user something, under the component's name.
    pub fn log(&self, message: impl Display) {
        self.say(Level::Info, message);
    }

    pub(crate) fn say(&self, level: Level, message: impl Display) {
        let id = self.component().id();
        self.shared.notify(Some(id), level, &format!("{id}[{}]: {message}", self.task));
    }

    /// Puts an error on the component's record, and tells the user unless errors are coming thick and fast.
    #[doc(alias = "reportError")]
    pub fn report_error(&self, error: impl Display) {
        let error = error.to_string();
        if self.shared.troubles[self.slot().component].record(&error, self.shared.clock.now()) {
            self.say(Level::Error, format_args!("error: {error}"));
        }
    }

    #[inline]
    pub(crate) fn slot(&self) -> &Slot {
        self.shared.slot(self.task)
    }
}

struct TaskWaker(Context);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake_after(Duration::ZERO);
    }
}
