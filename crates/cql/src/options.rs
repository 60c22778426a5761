//! What a script is compiled with: its variables, its console and the user's own code.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_connectors::lookup::{LookupSpec, MakeLookup};
use downpour_connectors::{Console, Input, Records};
use downpour_cql_expr::ScalarFunction;
use downpour_engine::Sink;
use downpour_formats::{Column, Format, Properties, PropertyError, Zone};

use crate::Value;

/// Everything that [`crate::compile`] needs beside the script.
#[derive(Clone)]
pub struct Options {
    /// Values for `${name}`.
    pub variables: Vec<(String, String)>,
    /// Where ConsoleOutput and a bare SELECT write.
    pub console: Console,
    /// The user's code.
    pub registry: Registry,
}

impl Default for Options {
    fn default() -> Self {
        Self { variables: Vec::new(), console: Console::stdout(), registry: Registry::default() }
    }
}

/// The stream that a SerDe, source or sink is being made for.
pub struct StreamInfo<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its columns.
    pub columns: &'a [Column],
    /// The script's time zone.
    pub zone: &'a Zone,
}

/// A step that users write in Rust, for `CREATE OPERATOR`. It is called on the job's threads and must not block.
pub trait RowOperator: Send + Sync {
    /// Turns a row of the INPUT columns into any number of rows of the OUTPUT columns. Rows come in the stream's order.
    ///
    /// `state` belongs to the row's `DISTRIBUTE BY` value, or without that clause to the whole operator. It starts
    /// empty, is checkpointed, and is freed when left empty. An error or a panic makes the row a dead letter, and
    /// undoes what this call did.
    fn process(
        &self,
        row: &[Option<Value<'_>>],
        state: &mut Vec<u8>,
        emit: &mut dyn FnMut(&[Option<Value<'_>>]),
    ) -> Result<(), String>;
}

type Made<T> = Result<T, PropertyError>;
pub(crate) type MakeCode<T> = dyn Fn(Properties) -> Made<T> + Send + Sync;
type MakeSerDe = dyn Fn(&StreamInfo, Properties) -> Made<Arc<dyn Format>> + Send + Sync;
type MakeSource = dyn Fn(&StreamInfo, Properties, &Arc<dyn Format>) -> Made<Input> + Send + Sync;
type MakeSink = dyn Fn(&StreamInfo, Properties, &Arc<dyn Format>) -> Made<Box<dyn Sink<Records>>> + Send + Sync;
type MakeDataSource = dyn Fn(&LookupSpec, &mut Properties) -> Made<MakeLookup> + Send + Sync;

/// User code, by the name that scripts give in quotes. Names ignore case, and win over built-in ones.
#[derive(Clone, Default)]
pub struct Registry {
    pub(crate) functions: BTreeMap<String, Arc<MakeCode<Arc<dyn ScalarFunction>>>>,
    pub(crate) operators: BTreeMap<String, Arc<MakeCode<Arc<dyn RowOperator>>>>,
    pub(crate) serdes: BTreeMap<String, Arc<MakeSerDe>>,
    pub(crate) sources: BTreeMap<String, Arc<MakeSource>>,
    pub(crate) sinks: BTreeMap<String, Arc<MakeSink>>,
    pub(crate) data_sources: BTreeMap<String, Arc<MakeDataSource>>,
}

impl Registry {
    /// For `CREATE FUNCTION f AS "name"`.
    pub fn function(
        &mut self,
        name: &str,
        make: impl Fn(Properties) -> Made<Arc<dyn ScalarFunction>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.functions.insert(name.to_lowercase(), Arc::new(make));
        self
    }

    /// For `CREATE OPERATOR o AS "name"`.
    pub fn operator(
        &mut self,
        name: &str,
        make: impl Fn(Properties) -> Made<Arc<dyn RowOperator>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.operators.insert(name.to_lowercase(), Arc::new(make));
        self
    }

    /// For `SERDE "name"`.
    pub fn serde(
        &mut self,
        name: &str,
        make: impl Fn(&StreamInfo, Properties) -> Made<Arc<dyn Format>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.serdes.insert(name.to_lowercase(), Arc::new(make));
        self
    }

    /// For `SOURCE "name"`.
    pub fn source(
        &mut self,
        name: &str,
        make: impl Fn(&StreamInfo, Properties, &Arc<dyn Format>) -> Made<Input> + Send + Sync + 'static,
    ) -> &mut Self {
        self.sources.insert(name.to_lowercase(), Arc::new(make));
        self
    }

    /// For `CREATE DATASOURCE d SOURCE "name"`. It is called for each query that uses the data source.
    pub fn data_source(
        &mut self,
        name: &str,
        make: impl Fn(&LookupSpec, &mut Properties) -> Made<MakeLookup> + Send + Sync + 'static,
    ) -> &mut Self {
        self.data_sources.insert(name.to_lowercase(), Arc::new(make));
        self
    }

    /// For `SINK "name"`. A bare SELECT writes to the sink called ConsoleOutput.
    pub fn sink(
        &mut self,
        name: &str,
        make: impl Fn(&StreamInfo, Properties, &Arc<dyn Format>) -> Made<Box<dyn Sink<Records>>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.sinks.insert(name.to_lowercase(), Arc::new(make));
        self
    }
}
