//! What an input does when it cannot go on from where it was without passing over messages.

use downpour_engine::source::Feed;
use downpour_engine::{Error, Result};
use downpour_formats::{Chunk, Properties, PropertyError};

use super::offsets::Id;

#[derive(Clone, Copy)]
pub struct OnLoss {
    goes_on: bool,
    /// Whether a topic with a new id counts as another topic.
    pub checks_topic_ids: bool,
}

impl OnLoss {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        Ok(Self {
            goes_on: properties.choice("onLostOffsets", &[("fail", false), ("earliest", true)])?.unwrap_or(false),
            checks_topic_ids: properties.boolean("checkTopicId")?.unwrap_or(true),
        })
    }

    /// Fails unless the user allows going on from `resume`.
    pub fn meet(self, feed: &Feed<Chunk>, loss: &str, resume: u64) -> Result<()> {
        if !self.goes_on {
            return Err(
                Error::new(loss).hint("to go on with the messages that are left, set onLostOffsets = \"earliest\"")
            );
        }
        feed.notify(&format!("warning: {loss}; going on from offset {resume}"));
        Ok(())
    }

    /// The same, for a partition that was read up to `next` in an earlier topic of its name.
    pub fn meet_new_topic(self, feed: &Feed<Chunk>, id: &Id, next: u64, resume: u64) -> Result<()> {
        let loss = format!("the topic of {id} was made anew after it had been read up to offset {next}");
        self.meet(feed, &loss, resume).map_err(|error| {
            error.hint(
                "to read it from its start, set onLostOffsets = \"earliest\"; if it is a copy with the same offsets, \
                 start once with checkTopicId = \"false\"",
            )
        })
    }
}
