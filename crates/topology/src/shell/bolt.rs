//! A bolt whose tuples go to a child. It waits for nothing: the child's answers wake the task.

use std::time::{Duration, Instant};

use downpour_multilang::{self as multilang, Emit, Listener, Origin, Receivers};

use super::{Shell, or_fail_job, pass_on};
use crate::{Bolt, Collector, Context, Declarer, Load, Result, Tuple};

/// How often tuples that wait for the child are kept from timing out.
const KEEP_ALIVE_EVERY: Duration = Duration::from_millis(200);

pub struct ShellBolt {
    shell: Shell,
    child: Option<multilang::Bolt<Tuple>>,
    /// Whether the task is about to be woken.
    is_due: bool,
    kept_alive_at: Instant,
}

struct Answers<'a>(&'a mut Collector);

impl Listener<Tuple> for Answers<'_> {
    fn emit(&mut self, emit: &Emit, anchors: &[&Tuple]) -> Receivers {
        let (out, anchors) = (&mut *self.0, anchors.iter().copied());
        pass_on(emit, move |values, task| match task {
            Some(task) => out.emit_direct(task, emit.stream(), anchors, values),
            None => out.emit_on(emit.stream(), anchors, values),
        })
    }

    fn ack(&mut self, tuple: Tuple) {
        self.0.ack(tuple);
    }

    fn fail(&mut self, tuple: Tuple, cause: Option<&str>) {
        match cause {
            Some(cause) => self.0.blame([tuple], cause),
            None => self.0.fail(tuple),
        }
    }
}

impl ShellBolt {
    pub fn new(shell: Shell) -> Self {
        Self { shell, child: None, is_due: false, kept_alive_at: Instant::now() }
    }
}

impl Bolt for ShellBolt {
    fn declare(&self, declarer: &mut Declarer) {
        self.shell.declare(declarer);
    }

    fn prepare(&mut self, context: &Context) -> Result {
        let (waker, is_virtual) = (context.waker(), context.shared.clock.is_virtual());
        let setup = self.shell.setup(context, move || {
            if !is_virtual {
                waker.wake_by_ref();
            }
        })?;
        self.child = Some(multilang::Bolt::start(setup, &mut Answers(&mut context.collector()))?);
        context.wake_after(Duration::ZERO);
        Ok(())
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        let Some(child) = &mut self.child else { return Ok(()) };
        let (stream, values) = (input.stream, serde_json::to_vec(input.values())?);
        let origin = Origin { component: stream.component(), stream: stream.id(), task: input.source_task().into() };
        child.push(input, origin, |message| message.extend_from_slice(&values));
        // The tuples of one turn are written together.
        if !std::mem::replace(&mut self.is_due, true) {
            out.context().wake_after(Duration::ZERO);
        }
        Ok(())
    }

    fn woken(&mut self, out: &mut Collector) -> Result {
        self.is_due = false;
        let context = out.context().clone();
        // Local mode must not move on while the child works, nor depend on how long that takes.
        if context.shared.clock.is_virtual() {
            return self.end_of_input(out);
        }
        or_fail_job(&context, &mut self.child, |child| {
            child.poll(&mut Answers(out), Duration::ZERO)?;
            if self.kept_alive_at.elapsed() >= KEEP_ALIVE_EVERY {
                self.kept_alive_at = Instant::now();
                child.waiting().for_each(|tuple| out.reset_timeout(tuple));
            }
            context.wake_after(child.next_poll());
            Ok(())
        });
        Ok(())
    }

    fn load(&self) -> Load {
        match &self.child {
            Some(child) if !child.has_room() => Load::Full,
            Some(child) if child.is_behind() => Load::Busy,
            _ => Load::Idle,
        }
    }

    fn end_of_input(&mut self, out: &mut Collector) -> Result {
        or_fail_job(&out.context().clone(), &mut self.child, |child| child.catch_up(&mut Answers(out)));
        Ok(())
    }
}
