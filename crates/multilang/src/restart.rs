//! When to start a child again. Only the first must succeed: later ones may be waiting out an outage.

use std::time::{Duration, Instant};

use crate::child::Child;
use crate::{Error, Fault, Level, Limits, Setup};

const PAUSE_MIN: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(10);

pub struct Restarts {
    setup: Setup,
    pub limits: Limits,
    pause: Duration,
    due: Instant,
    has_started_well: bool,
}

impl Restarts {
    pub fn new(setup: Setup) -> Result<Self, Error> {
        Ok(Self {
            limits: Limits::of(&setup.conf)?,
            setup,
            pause: PAUSE_MIN,
            due: Instant::now(),
            has_started_well: false,
        })
    }

    /// How long until the next child may be started.
    pub fn remaining(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn start(&self) -> Result<Child, Fault> {
        Child::start(&self.setup, self.limits.silence)
    }

    /// The child has shown that it is past its own setting up.
    pub fn started_well(&mut self) {
        self.has_started_well = true;
    }

    /// The child has got work done, so its end is not part of a loop.
    pub fn made_progress(&mut self) {
        self.pause = PAUSE_MIN;
    }

    /// Ends a child's life, and returns why in full.
    pub fn fault(&mut self, child: Option<Child>, fault: Fault, had_started: bool) -> Result<String, Error> {
        let fault = match child {
            Some(child) => child.bury(fault),
            None => fault,
        };
        // Its arguments may hold secrets.
        let why = format!("the program {} {fault}", self.setup.program.arguments.first().map_or("", String::as_str));
        if !self.has_started_well {
            return Err(Error(why));
        }
        // A child that has lived for a good while is not in a loop either.
        if had_started && self.due.elapsed() > PAUSE_MAX {
            self.made_progress();
        }
        (self.setup.log)(Level::Failure, &format!("{why}\nstarting it again in {:?}", self.pause));
        (self.due, self.pause) = (Instant::now() + self.pause, PAUSE_MAX.min(self.pause * 2));
        Ok(why)
    }
}
