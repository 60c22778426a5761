//! In a build without Avro, no SerDe has a schema registry.

use std::collections::BTreeSet;
use std::time::Duration;

use downpour_engine::Result;
use downpour_formats::{Format, Messages};

use crate::outage::Failure;

pub enum Registry {}

impl Registry {
    pub fn connect(_: &dyn Format, _: Duration) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn doing(&self) -> String {
        match *self {}
    }

    pub fn strangers(&mut self, _: &Messages) -> BTreeSet<u32> {
        match *self {}
    }

    pub fn fetch(&mut self, _: u32) -> Result<(), Failure> {
        match *self {}
    }

    pub fn register(&self, _: &str) -> Result<(), Failure> {
        match *self {}
    }
}
