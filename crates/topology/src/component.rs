//! What users implement: spouts and bolts.

use crate::{BasicCollector, Collector, Config, Context, DEFAULT_STREAM, SpoutCollector, Tuple};

/// Any error of a spout or bolt. It is treated as a panic is, unless it is [`Failed`].
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What the methods of spouts and bolts return.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The error that only fails the input, so that its spout can replay it. The bolt is not restarted and the tuple is
/// not blamed, so this is the one to return during an outage: `return Err(Failed.into())`. It is then for the spout to
/// give up, as a connector's does after its [attempts](crate::connect::Connector::attempts).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the tuple was failed")]
#[doc(alias("FailedException", "ReportedFailedException"))]
pub struct Failed;

/// Where a component says what it emits.
#[derive(Default)]
#[doc(alias = "OutputFieldsDeclarer")]
pub struct Declarer {
    pub(crate) streams: Vec<(String, Vec<String>)>,
    pub(crate) config: Config,
    pub(crate) is_bounded: bool,
    /// The DRPC function that a spout serves.
    pub(crate) function: Option<String>,
    /// Whether a spout's tuples come from one of the engine's sources, which has counted them as read.
    pub(crate) is_connector: bool,
    /// The node of the job's graph that a spout reads, or a bolt sends to.
    pub(crate) graph_node: Option<String>,
}

impl Declarer {
    /// Declares the default stream.
    #[doc(alias = "declare")]
    pub fn fields(&mut self, fields: impl IntoIterator<Item: Into<String>>) -> &mut Self {
        self.stream(DEFAULT_STREAM, fields)
    }

    /// Declares a named stream.
    #[doc(alias = "declareStream")]
    pub fn stream(&mut self, id: &str, fields: impl IntoIterator<Item: Into<String>>) -> &mut Self {
        self.streams.push((id.into(), fields.into_iter().map(Into::into).collect()));
        self
    }

    /// Gives the component a setting of its own. What the builder sets for it wins.
    #[doc(alias = "getComponentConfiguration")]
    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) -> &mut Self {
        self.config.set(key, value);
        self
    }

    /// Says that this spout will [finish](SpoutCollector::finish). If all do, the job needs no checkpoints by default.
    pub fn bounded(&mut self) -> &mut Self {
        self.is_bounded = true;
        self
    }
}

/// A source of tuples.
///
/// Each task has its own instance, whose calls never overlap. They may block. After an error or a panic the instance
/// is dropped and a new one opened, which hears nothing of the old one's tuples. An error in the first `open` fails
/// the job.
#[doc(alias("ISpout", "IRichSpout", "BaseRichSpout"))]
#[allow(unused_variables)]
pub trait Spout: Send + 'static {
    /// What the spout knows its tracked tuples by; `()` if it tracks none. Ids need not be unique.
    type Id: Send + 'static;

    /// Says what it emits. This is called on an instance that is never opened.
    #[doc(alias = "declareOutputFields")]
    fn declare(&self, declarer: &mut Declarer);

    /// Called first.
    fn open(&mut self, context: &Context) -> Result {
        Ok(())
    }

    /// Emits the next tuple, or a few, if there are any. A call that emits nothing is followed by a pause, which grows
    /// from 1 ms to 50 ms while the spout stays idle. [`Context::waker`] cuts it short.
    #[doc(alias = "nextTuple")]
    fn next_tuple(&mut self, out: &mut SpoutCollector<Self::Id>) -> Result;

    /// The tuple and all that was anchored to it have been acked.
    fn ack(&mut self, id: Self::Id, out: &mut SpoutCollector<Self::Id>) -> Result {
        Ok(())
    }

    /// The tuple's tree has failed or timed out. Nothing is replayed unless the spout emits it again.
    fn fail(&mut self, id: Self::Id, out: &mut SpoutCollector<Self::Id>) -> Result {
        Ok(())
    }

    /// Called before the first `next_tuple`, and again after each `deactivate`.
    fn activate(&mut self, out: &mut SpoutCollector<Self::Id>) -> Result {
        Ok(())
    }

    /// No `next_tuple` comes until `activate`, though `ack` and `fail` still do.
    fn deactivate(&mut self, out: &mut SpoutCollector<Self::Id>) -> Result {
        Ok(())
    }

    /// Called last, when the job ends or is stopped; not after a crash.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// A step that anchors and acks by hand, and so may keep tuples for later. Most bolts are simpler as a [`BasicBolt`].
///
/// Each task has its own instance, whose calls never overlap. They may block. After an error or a panic the tuples
/// that the instance had are failed, it is dropped, and a new one is prepared. A tuple that causes this three times,
/// or that no spout tracks, becomes a dead letter. An error in the first `prepare` fails the job.
#[doc(alias("IBolt", "IRichBolt", "BaseRichBolt"))]
#[allow(unused_variables)]
pub trait Bolt: Send + 'static {
    /// Says what it emits. This is called on an instance that is never prepared.
    #[doc(alias = "declareOutputFields")]
    fn declare(&self, declarer: &mut Declarer) {}

    /// Called first.
    fn prepare(&mut self, context: &Context) -> Result {
        Ok(())
    }

    /// Takes a tuple, which must be acked or failed, now or later.
    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result;

    /// Called after [`Context::waker`] has been woken, and when the time given to [`Context::wake_after`] has passed.
    fn woken(&mut self, out: &mut Collector) -> Result {
        Ok(())
    }

    /// For a bolt that works in the background. It is asked again after each call, so wake the bolt when it changes.
    fn load(&self) -> Load {
        Load::Idle
    }

    /// Every spout has finished and the bolts before this one have passed on all that they had: the moment to emit
    /// and ack whatever is kept. It is called again if a spout then replays something.
    fn end_of_input(&mut self, out: &mut Collector) -> Result {
        Ok(())
    }

    /// Called before the acks that [wait for a checkpoint](Collector::ack_at_checkpoint) are handed to one: the moment
    /// to make other effects durable. `txid` rises, across restarts too. An error fails the job.
    #[doc(alias = "prePrepare")]
    fn before_checkpoint(&mut self, txid: i64) -> Result {
        Ok(())
    }

    /// Called soon after that checkpoint is durable, unless the job ends first. An error fails the job.
    #[doc(alias = "preCommit")]
    fn after_checkpoint(&mut self, txid: i64) -> Result {
        Ok(())
    }

    /// Called last, when the job ends or is stopped; not after a crash.
    fn cleanup(&mut self) -> Result {
        Ok(())
    }
}

/// How much a bolt is doing in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// Nothing.
    Idle,
    /// Something that the end of the job must wait for.
    Busy,
    /// So much that further tuples must wait in its queue.
    Full,
    /// Nothing, but further tuples must wait all the same, as under a rate limit.
    Paused,
}

impl Load {
    pub(crate) fn takes_input(self) -> bool {
        matches!(self, Self::Idle | Self::Busy)
    }
}

/// A bolt whose emits are anchored to the input, which is acked when `execute` returns. Errors are as for [`Bolt`].
#[doc(alias("IBasicBolt", "BaseBasicBolt"))]
#[allow(unused_variables)]
pub trait BasicBolt: Send + 'static {
    /// Says what it emits. This is called on an instance that is never prepared.
    #[doc(alias = "declareOutputFields")]
    fn declare(&self, declarer: &mut Declarer) {}

    /// Called first.
    fn prepare(&mut self, context: &Context) -> Result {
        Ok(())
    }

    /// Handles a tuple.
    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector<'_>) -> Result;

    /// Called last, when the job ends or is stopped; not after a crash.
    fn cleanup(&mut self) -> Result {
        Ok(())
    }
}

pub(crate) struct Basic<B>(pub B);

impl<B: BasicBolt> Bolt for Basic<B> {
    fn declare(&self, declarer: &mut Declarer) {
        self.0.declare(declarer);
    }

    fn prepare(&mut self, context: &Context) -> Result {
        self.0.prepare(context)
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        self.0.execute(&input, &mut BasicCollector::new(out, std::slice::from_ref(&input)))?;
        out.ack(input);
        Ok(())
    }

    fn cleanup(&mut self) -> Result {
        self.0.cleanup()
    }
}
