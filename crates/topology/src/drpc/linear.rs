//! Builds a topology that answers one function with a chain of bolts.

use std::sync::Arc;

use downpour_engine::Error;

use super::batch::{Coordinated, EachRequest, EachTuple, MARKS, Step};
use super::{BatchBolt, DrpcSpout, News, java_text};
use crate::{
    BasicBolt, BasicCollector, BoltDeclarer, Config, DEFAULT_STREAM, Declarer, Grouping, Result, Topology,
    TopologyBuilder, Tuple, values,
};

const SPOUT: &str = "spout";
const PREPARE: &str = "prepare-request";

/// Chains bolts, named `bolt0`, `bolt1` and so on, that answer a function.
///
/// The first gets the fields `request` and `args`. Each emits the request's id as its first field. The last declares
/// one stream of two fields, and the first result that it emits is the answer. A task that got none of the request's
/// tuples answers only if no other does. The caller gets the answer only once every tuple of the request has been
/// acked, so a failure on the way gives an error and never a partial result.
#[doc(alias = "LinearDRPCTopologyBuilder")]
pub struct LinearDrpcBuilder {
    builder: TopologyBuilder,
    bolts: usize,
}

impl LinearDrpcBuilder {
    /// A chain with no bolts yet.
    pub fn new(function: &str) -> Self {
        let (mut builder, function) = (TopologyBuilder::new(), function.to_owned());
        builder.spout(SPOUT, move || DrpcSpout { function: function.clone(), is_linear: true });
        builder.basic_bolt(PREPARE, || PrepareRequest).none_grouping(SPOUT);
        Self { builder, bolts: 0 }
    }

    /// Adds a bolt that takes tuples one by one.
    #[doc(alias = "addBolt")]
    pub fn basic_bolt<B: BasicBolt>(&mut self, make: impl Fn() -> B + Send + Sync + 'static) -> LinearBoltDeclarer<'_> {
        self.add(move || EachTuple(make()))
    }

    /// Adds a bolt that is told when it has had all of a request's tuples.
    pub fn batch_bolt<B: BatchBolt>(&mut self, make: impl Fn() -> B + Send + Sync + 'static) -> LinearBoltDeclarer<'_> {
        let make = Arc::new(make);
        self.add(move || EachRequest(make.clone()))
    }

    /// Checks the whole topology. Nothing is opened or started.
    #[doc(alias("createRemoteTopology", "createLocalTopology"))]
    pub fn build(mut self, name: &str, config: Config) -> downpour_engine::Result<Topology> {
        if self.bolts == 0 {
            return Err(Error::new(format!("the topology \"{name}\" has no bolt")));
        }
        let chain = self.builder.drafts.iter_mut().skip(2);
        for (index, draft) in chain.enumerate().filter(|(_, draft)| draft.inputs.len() == 1) {
            if index > 0 {
                return Err(Error::new(format!("bolt \"{}\" needs a grouping", draft.id)));
            }
            draft.inputs.push((PREPARE.into(), Grouping::None));
        }
        let last = self.builder.drafts.last().expect("there is a bolt");
        let (id, stream) = match &last.declared.streams[..] {
            [(stream, fields), _marks] if fields.len() == 2 => (last.id.clone(), stream.clone()),
            _ => {
                let error = Error::new(format!("bolt \"{}\" must declare one stream of two fields", last.id));
                return Err(error.hint("the last bolt emits the request's id and the result"));
            }
        };
        let results = self.builder.basic_bolt("return-result", || ProposeResult);
        results.global_grouping((&*id, &*stream)).global_grouping((&*id, MARKS));
        self.builder.build(name, config)
    }

    fn add<S: Step>(&mut self, make: impl Fn() -> S + Send + Sync + 'static) -> LinearBoltDeclarer<'_> {
        let index = self.bolts;
        self.bolts += 1;
        let previous = index.checked_sub(1).map_or_else(|| PREPARE.into(), |previous| format!("bolt{previous}"));
        let bolt = self.builder.bolt(&format!("bolt{index}"), move || Coordinated::new(make(), index == 0));
        LinearBoltDeclarer { bolt: bolt.all_grouping((&*previous, MARKS)), previous }
    }
}

/// Sets up a bolt of a chain. All but the first need a grouping.
#[doc(alias = "LinearDRPCInputDeclarer")]
pub struct LinearBoltDeclarer<'a> {
    bolt: BoltDeclarer<'a>,
    previous: String,
}

impl LinearBoltDeclarer<'_> {
    /// How many tasks it has. The default is 1.
    pub fn parallelism(self, hint: usize) -> Self {
        Self { bolt: self.bolt.parallelism(hint), ..self }
    }

    /// Gives it a setting of its own.
    pub fn set(self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        Self { bolt: self.bolt.set(key, value), ..self }
    }

    /// Subscribes to a stream of the bolt before.
    pub fn grouping(self, stream: &str, grouping: Grouping) -> Self {
        Self { bolt: self.bolt.grouping((&*self.previous, stream), grouping), ..self }
    }

    /// Subscribes to its default stream with [`Grouping::Shuffle`].
    pub fn shuffle_grouping(self) -> Self {
        self.grouping(DEFAULT_STREAM, Grouping::Shuffle)
    }

    /// Subscribes to its default stream with [`Grouping::Fields`].
    pub fn fields_grouping(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { bolt: self.bolt.fields_grouping(&*self.previous, fields), ..self }
    }
}

/// Puts a request and its first mark in one tree.
struct PrepareRequest;

impl BasicBolt for PrepareRequest {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["request", "args"]).stream(MARKS, ["request"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector<'_>) -> Result {
        if !input.is_tick() {
            out.emit(input.values().clone())?;
            out.emit_on(MARKS, values![input.get::<i64>(0)?])?;
        }
        Ok(())
    }
}

struct ProposeResult;

impl BasicBolt for ProposeResult {
    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector<'_>) -> Result {
        if input.is_tick() {
            return Ok(());
        }
        let (context, request, task) = (out.context(), input.get(0)?, input.source_task());
        let news = if input.source_stream() == MARKS {
            let confirms_at =
                (!context.shared.plan.is_acking).then(|| context.tasks_of(input.source_component()).len());
            News::Finished { task, had_tuples: input.get(1)?, confirms_at }
        } else {
            News::Proposed(task, java_text(input.get(1)?))
        };
        context.shared.tell_of_request(request, news);
        Ok(())
    }
}
