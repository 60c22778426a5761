//! A spout whose calls are commands to a child.

use downpour_multilang::{self as multilang, Command, MessageId};

use super::{Shell, or_fail_job, pass_on};
use crate::{Context, Declarer, Result, Spout, SpoutCollector};

type Out = SpoutCollector<MessageId>;

pub struct ShellSpout {
    shell: Shell,
    child: Option<multilang::Spout>,
}

impl ShellSpout {
    pub fn new(shell: Shell) -> Self {
        Self { shell, child: None }
    }

    fn tell(&mut self, command: Command, out: &mut Out) -> Result {
        or_fail_job(&out.context().clone(), &mut self.child, |child| {
            child.command(&command, &mut |emit, id| {
                let out = &mut *out;
                pass_on(emit, move |values, task| match task {
                    Some(task) => out.emit_direct(task, emit.stream(), values, id),
                    None => out.emit_on(emit.stream(), values, id),
                })
            })
        });
        Ok(())
    }
}

impl Spout for ShellSpout {
    type Id = MessageId;

    fn declare(&self, declarer: &mut Declarer) {
        self.shell.declare(declarer);
    }

    fn open(&mut self, context: &Context) -> Result {
        self.child = Some(multilang::Spout::start(self.shell.setup(context, || {})?)?);
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut Out) -> Result {
        self.tell(Command::Next, out)
    }

    fn ack(&mut self, id: MessageId, out: &mut Out) -> Result {
        self.tell(Command::Ack(id), out)
    }

    fn fail(&mut self, id: MessageId, out: &mut Out) -> Result {
        self.tell(Command::Fail(id), out)
    }

    fn activate(&mut self, out: &mut Out) -> Result {
        self.tell(Command::Activate, out)
    }

    fn deactivate(&mut self, out: &mut Out) -> Result {
        self.tell(Command::Deactivate, out)
    }
}
