//! A spout's child, in lock step: one command, any number of messages, and `sync`.

use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::child::Child;
use crate::message::{Emit, Message};
use crate::restart::Restarts;
use crate::{Error, Fault, Receivers, Setup};

/// The id that a child gave a tuple. It gets it back as it wrote it.
#[derive(Clone, Debug)]
pub struct MessageId {
    json: Box<RawValue>,
    /// A later child would not know it.
    life: u64,
}

/// What a spout is told.
#[derive(Clone, Debug)]
pub enum Command {
    /// Emit, if there is anything to.
    Next,
    /// A tuple's tree is complete.
    Ack(MessageId),
    /// A tuple's tree has failed or timed out.
    Fail(MessageId),
    /// [`Command::Next`] is about to be sent.
    Activate,
    /// It will not be for a while.
    Deactivate,
}

#[derive(Serialize)]
struct Written<'a, Id> {
    command: &'a str,
    id: Id,
}

type Emitter<'a> = &'a mut dyn FnMut(&Emit, Option<MessageId>) -> Receivers;

/// One task of a spout that is a program. Dropping it ends the child.
pub struct Spout {
    restarts: Restarts,
    child: Option<Child>,
    life: u64,
    /// Whether the present child has answered a command, and whether it is active.
    has_answered: bool,
    is_active: bool,
}

impl Spout {
    /// Starts the child, and waits for its answer to the handshake. If it does not answer its first command either,
    /// that command returns the error.
    pub fn start(setup: Setup) -> Result<Self, Error> {
        let restarts = Restarts::new(setup)?;
        let mut spout = Self { restarts, child: None, life: 0, has_answered: false, is_active: false };
        spout.child = spout.next_child()?;
        Ok(spout)
    }

    /// Gives the child a command and passes on what it emits. A new child is activated before its first
    /// [`Command::Next`]. While there is none, this does nothing. After an error the spout is of no more use.
    pub fn command(&mut self, command: &Command, emit: Emitter<'_>) -> Result<(), Error> {
        let (name, id) = match command {
            Command::Ack(id) | Command::Fail(id) if id.life != self.life => return Ok(()),
            Command::Ack(id) => ("ack", Some(&*id.json)),
            Command::Fail(id) => ("fail", Some(&*id.json)),
            Command::Activate => ("activate", None),
            Command::Deactivate => ("deactivate", None),
            Command::Next if !self.is_active => ("activate", None),
            Command::Next => ("next", None),
        };
        if self.child.is_none() && self.restarts.remaining().is_zero() {
            self.child = self.next_child()?;
        }
        let Some(mut child) = self.child.take() else { return Ok(()) };
        match id {
            Some(id) => child.send(&Written { command: name, id }),
            None => child.send(&Written { command: name, id: "" }),
        }
        if let Err(fault) = self.read_answer(&mut child, emit) {
            return self.lose(Some(child), fault);
        }
        (self.child, self.has_answered) = (Some(child), true);
        self.is_active = name == "activate" || self.is_active && name != "deactivate";
        self.restarts.started_well();
        Ok(())
    }

    fn next_child(&mut self) -> Result<Option<Child>, Error> {
        match self.restarts.start() {
            Err(fault) => self.lose(None, fault).map(|()| None),
            Ok(mut child) => match child.await_greeting() {
                Err(fault) => self.lose(Some(child), fault).map(|()| None),
                Ok(()) => Ok(Some(child)),
            },
        }
    }

    fn read_answer(&self, child: &mut Child, emit: Emitter<'_>) -> Result<(), Fault> {
        child.expect();
        loop {
            let mut messages = child.receive(Duration::MAX, true)?.into_iter();
            while let Some(message) = messages.next() {
                match message? {
                    Message::Emit(mut tuple) => {
                        let id = tuple.id.take().map(|json| MessageId { json, life: self.life });
                        child.answer(&tuple, emit(&tuple, id))?;
                    }
                    Message::Sync => {
                        child.put_back(messages.collect());
                        return child.flush();
                    }
                    Message::Log(..) => {}
                    Message::Ack(_) | Message::Fail(_) => return Err("acked or failed, as only a bolt can".into()),
                    Message::Pid => return Err("wrote a message with no \"command\"".into()),
                    Message::Unknown(command) => return Err(format!("wrote the unknown command {command}")),
                }
            }
        }
    }

    fn lose(&mut self, child: Option<Child>, fault: Fault) -> Result<(), Error> {
        (self.life, self.is_active) = (self.life + 1, false);
        self.restarts.fault(child, fault, std::mem::take(&mut self.has_answered)).map(drop)
    }
}
