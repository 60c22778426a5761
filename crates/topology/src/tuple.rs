//! Tuples, and the streams that they travel on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::runtime::trees::Edges;
use crate::{FromValue, Result, Value, Values};

/// One instance of a component. Ids run from 1 over the components in the order of their names; ticks come from -1.
pub type TaskId = i32;

/// The stream that is meant where none is named.
pub const DEFAULT_STREAM: &str = "default";

/// One of a component's outputs.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(alias = "GlobalStreamId")]
pub struct Stream {
    component: String,
    id: String,
    fields: Vec<String>,
}

pub(crate) static TICKS: LazyLock<&Stream> =
    LazyLock::new(|| Stream::intern("__system", "__tick", vec!["rate_secs".into()]));

impl Stream {
    /// Each distinct stream is kept for the life of the process, so that tuples point to theirs without counting.
    pub(crate) fn intern(component: &str, id: &str, fields: Vec<String>) -> &'static Self {
        static KNOWN: Mutex<BTreeSet<&Stream>> = Mutex::new(BTreeSet::new());
        let (stream, mut known) = (Self { component: component.into(), id: id.into(), fields }, KNOWN.lock());
        let stream = known.get(&stream).copied().unwrap_or_else(|| Box::leak(Box::new(stream)));
        known.insert(stream);
        stream
    }

    /// The component that emits it.
    pub fn component(&self) -> &str {
        &self.component
    }

    /// Its name.
    #[inline]
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The names of its tuples' values.
    #[inline]
    pub fn fields(&self) -> &[String] {
        &self.fields
    }
}

/// A field's name or position.
pub trait Field: fmt::Debug + Copy {
    /// Its position among `fields`.
    fn position(self, fields: &[String]) -> Option<usize>;
}

impl Field for usize {
    #[inline]
    fn position(self, _: &[String]) -> Option<usize> {
        Some(self)
    }
}

impl Field for &str {
    #[inline]
    fn position(self, fields: &[String]) -> Option<usize> {
        fields.iter().position(|field| field == self)
    }
}

/// Values on their way through a topology.
///
/// Acking or failing a tuple consumes it, so none can be settled twice or anchored to afterwards. One that is just
/// dropped counts as lost, and its trees time out.
pub struct Tuple {
    pub(crate) values: Values,
    pub(crate) stream: &'static Stream,
    pub(crate) sender: TaskId,
    /// Which call it was handed to a bolt in; 0 before that, and once it is settled.
    pub(crate) call: u32,
    /// Its place in each tree that it belongs to.
    pub(crate) edges: Edges,
    /// The XOR of the edges to the tuples that are anchored to it.
    pub(crate) children: Cell<u64>,
}

impl Tuple {
    #[inline]
    pub(crate) fn new(values: Values, stream: &'static Stream, sender: TaskId, edges: Edges) -> Self {
        Self { values, stream, sender, call: 0, edges, children: Cell::new(0) }
    }

    /// Reads a field by name or position: `let word: &str = input.get("word")?`. Ask for an `Option` to allow null.
    #[inline]
    #[doc(alias("getString", "getLong", "getInteger", "getValue", "getValueByField", "getStringByField"))]
    pub fn get<'a, T: FromValue<'a>>(&'a self, field: impl Field) -> Result<T> {
        let value = field.position(self.fields()).and_then(|position| self.values.get(position));
        value.and_then(T::from_value).ok_or_else(|| self.unreadable(&field, value, std::any::type_name::<T>()))
    }

    #[cold]
    fn unreadable(&self, field: &dyn fmt::Debug, value: Option<&Value>, wanted: &str) -> crate::Error {
        let from = self.source_component();
        match value {
            Some(value) => format!("field {field:?} from \"{from}\" is {:.80}, not {wanted}", format!("{value:?}")),
            None => format!("tuples from \"{from}\" have no field {field:?}, only {:?}", self.fields()),
        }
        .into()
    }

    /// All of its values.
    #[inline]
    #[doc(alias = "getValues")]
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The names of its values.
    #[inline]
    #[doc(alias = "getFields")]
    pub fn fields(&self) -> &[String] {
        self.stream.fields()
    }

    /// The component that emitted it.
    #[doc(alias = "getSourceComponent")]
    pub fn source_component(&self) -> &str {
        self.stream.component()
    }

    /// The stream that it was emitted on.
    #[doc(alias = "getSourceStreamId")]
    pub fn source_stream(&self) -> &str {
        self.stream.id()
    }

    /// The task that emitted it.
    #[doc(alias = "getSourceTask")]
    pub fn source_task(&self) -> TaskId {
        self.sender
    }

    /// Whether it is a tick, which belongs to no tree and need not be acked.
    #[inline]
    #[doc(alias = "isTick")]
    pub fn is_tick(&self) -> bool {
        self.sender == -1
    }
}

impl fmt::Debug for Tuple {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} from {}:{} on {}", self.values, self.source_component(), self.sender, self.stream.id)
    }
}

thread_local! {
    /// While a bolt runs on this thread, the unsettled tuples that it drops. If it then returns an error or panics,
    /// they can still be failed, at no cost to the calls that go well.
    static DROPPED: RefCell<Option<Vec<Tuple>>> = const { RefCell::new(None) };
}

impl Drop for Tuple {
    #[inline]
    fn drop(&mut self) {
        if self.call != 0 {
            self.salvage();
        }
    }
}

impl Tuple {
    fn salvage(&mut self) {
        let _ = DROPPED.try_with(|dropped| {
            if let Ok(Some(dropped)) = dropped.try_borrow_mut().as_deref_mut() {
                let (values, edges) = (std::mem::take(&mut self.values), std::mem::take(&mut self.edges));
                dropped.push(Self { values, edges, children: self.children.clone(), ..*self });
            }
        });
    }
}

/// Collects the tuples that are dropped on this thread, for as long as it lives.
pub(crate) struct Salvage(Option<Vec<Tuple>>);

impl Salvage {
    pub fn start() -> Self {
        Self(DROPPED.replace(Some(Vec::new())))
    }

    pub fn take(&self) -> Vec<Tuple> {
        DROPPED.with_borrow_mut(|dropped| dropped.as_mut().map(std::mem::take).unwrap_or_default())
    }

    #[inline]
    pub fn discard(&self) {
        DROPPED.with_borrow_mut(|dropped| dropped.iter_mut().for_each(Vec::clear));
    }
}

impl Drop for Salvage {
    fn drop(&mut self) {
        self.discard();
        DROPPED.set(self.0.take());
    }
}
