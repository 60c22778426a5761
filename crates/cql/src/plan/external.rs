//! Inputs, tables, outputs and user code: what a script names, found among the registered and the built-in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use downpour_connectors::OutputSpec;
use downpour_cql_syntax::ast::{self, Component, External, Name};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_engine::source::EventTime;
use downpour_formats::{Column, Format, Properties, PropertyError, Type, nearest};

use super::catalog::{self, Role, Stream};
use super::settings::{DEFAULT_SERDE, text};
use super::source::length;
use super::{Input, Kind, NodeId, Output, Planner, Result, fail};
use crate::StreamInfo;
use crate::data::Clock;
use crate::options::MakeCode;

const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FUTURE_TOLERANCE: Duration = Duration::from_secs(3600);
/// Scripts may spell out the Java classes of the built-in SerDes, sources and sinks.
const STOCK_PACKAGE: &str = "com.huawei.streaming.";

/// Points at the property that an error is about.
pub fn locate(component: &Component, error: PropertyError) -> Diagnostic {
    let property = component.properties.iter().find(|property| Some(&property.key.text) == error.key.as_ref());
    // Values may come from variables, which can be secrets.
    let secrets =
        component.properties.iter().map(|property| &property.value).filter(|value| value.value != value.written);
    let message = secrets.fold(error.message, |message, value| {
        message.replace(&format!("\"{}\"", value.value), &format!("\"{}\"", value.written))
    });
    Diagnostic { span: property.map_or(component.class.span, |property| property.span), message, hint: error.hint }
}

/// The user's code of that name, or else the name to look for among the built-in.
pub fn resolve<'a, T>(
    registered: &'a BTreeMap<String, T>,
    component: &'a Component,
) -> Result<std::result::Result<&'a T, &'a str>> {
    let class = &component.class.value;
    match registered.get(&class.to_lowercase()) {
        Some(found) => Ok(Ok(found)),
        None if class.starts_with(STOCK_PACKAGE) || !class.contains('.') => {
            Ok(Err(class.rsplit('.').next().unwrap_or(class)))
        }
        None => Err(unregistered(registered, component)),
    }
}

fn unregistered<T>(registered: &BTreeMap<String, T>, component: &Component) -> Diagnostic {
    let class = &component.class;
    Diagnostic::new(class.span, format!("no code is registered as \"{}\"", class.written))
        .hint("Java classes do not run here: write it in Rust and register it under this name")
        .suggest(nearest(&class.value, registered.keys().map(String::as_str)))
}

fn is_secret(key: &str) -> bool {
    ["pass", "secret", "token", "key.pem", "oauthbearer.config"].iter().any(|word| key.to_lowercase().contains(word))
}

/// A value with stars for the secrets of a URL: its password, and its parameters from the first secret one on.
fn without_secrets(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let mut starts = rest.match_indices(['?', '&']).map(|(start, _)| start);
    let secret = starts.find(|&start| rest[start + 1..].split(['=', '&']).next().is_some_and(is_secret));
    let (rest, parameters) = secret.map_or((rest, ""), |start| (&rest[..=start], "***"));
    match rest.rsplit_once('@').and_then(|(login, place)| Some((login.split_once(':')?.0, place))) {
        Some((user, place)) => format!("{scheme}://{user}:***@{place}{parameters}"),
        None => format!("{scheme}://{rest}{parameters}"),
    }
}

/// The path of a webhook is often all that it takes to post to it.
fn without_path(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let place = rest.split(['/', '?']).next().unwrap_or(rest);
    format!("{scheme}://{place}{}", if place == rest { "" } else { "/***" })
}

pub fn describe(component: &Component) -> String {
    let is_webhook = component.class.value.eq_ignore_ascii_case("HTTPOutput");
    let properties = component.properties.iter().map(|ast::Property { key, value, .. }| match is_secret(&key.text) {
        true => format!("{} = ***", key.text),
        false if is_webhook && key.text.to_lowercase().starts_with("header.") => format!("{} = ***", key.text),
        false if is_webhook => format!("{} = {:?}", key.text, without_secrets(&without_path(&value.written))),
        false => format!("{} = {:?}", key.text, without_secrets(&value.written)),
    });
    let properties = properties.collect::<Vec<_>>().join(", ");
    format!(
        "{}{}",
        component.class.written,
        if properties.is_empty() { properties } else { format!(" ({properties})") }
    )
}

fn check_format(connector: &Component, format: &Arc<dyn Format>) -> Result<()> {
    let class = connector.class.value.rsplit('.').next().unwrap_or_default();
    downpour_connectors::check_format(class, format.as_ref()).map_err(|error| locate(connector, error))
}

fn describe_both(serde: &Component, connector: &Component) -> String {
    format!("{}, {}", describe(connector), describe(serde))
}

pub fn component(class: &str, span: Span) -> Component {
    Component { class: text(class, span), quoted: false, properties: Vec::new(), span }
}

fn column_index(columns: &[Column], name: &Name) -> Result<usize> {
    columns.iter().position(|column| column.name == name.text).ok_or_else(|| {
        let known = columns.iter().map(|column| column.name.as_str());
        Diagnostic::new(name.span, format!("there is no column \"{}\"", name.text)).suggest(nearest(&name.text, known))
    })
}

fn event_time(delay_ms: i64, properties: &mut Properties) -> std::result::Result<EventTime, PropertyError> {
    let idle_timeout = properties.duration("idleTimeout")?.unwrap_or(IDLE_TIMEOUT);
    let future = properties.duration("futureTolerance")?.unwrap_or(FUTURE_TOLERANCE);
    Ok(EventTime { delay_ms, idle_timeout, future_ms_max: future.as_millis().try_into().unwrap_or(i64::MAX) })
}

impl Planner<'_> {
    /// Makes a user's function or operator.
    pub(super) fn user_code<T>(
        &self,
        registered: &BTreeMap<String, Arc<MakeCode<T>>>,
        component: &Component,
    ) -> Result<T> {
        let make = resolve(registered, component)?.map_err(|_| unregistered(registered, component))?;
        make(self.settings.properties(component, &[])).map_err(|error| locate(component, error))
    }

    /// A stream's SerDe. After a mistake it is a stand-in, so that the connector's mistakes are found in the same go.
    fn format(
        &mut self,
        info: &StreamInfo,
        serde: Option<&Component>,
        defaults: &[(&str, &str)],
        span: Span,
    ) -> Result<(Component, Arc<dyn Format>)> {
        let default = || self.settings.get(DEFAULT_SERDE, span).map(|class| Component { class, ..component("", span) });
        let serde = serde.cloned().map_or_else(default, Ok)?;
        let make = |serde: &Component| {
            let properties = self.settings.properties(serde, defaults);
            let made = match resolve(&self.options.registry.serdes, serde)? {
                Ok(make) => make(info, properties),
                Err(name) => downpour_formats::serde(name, info.columns, properties, info.zone),
            };
            made.map_err(|error| locate(serde, error))
        };
        match make(&serde) {
            Ok(format) => Ok((serde, format)),
            Err(error) => {
                let stand_in = make(&component("JsonSerDe", span)).map_err(|_| error.clone())?;
                self.errors.push(error);
                Ok((serde, stand_in))
            }
        }
    }

    pub(super) fn create_input(&mut self, input: &External) -> Result<()> {
        self.check_new(&input.name)?;
        let (columns, zone, connector) = (catalog::columns(&input.columns)?, self.plan.zone.clone(), &input.connector);
        let key: Vec<usize> =
            input.primary_key.iter().map(|name| column_index(&columns, name)).collect::<Result<_>>()?;
        let (mut properties, mut event) = (self.settings.properties(connector, &[]), None);
        if let Some(watermark) = &input.watermark {
            let column = column_index(&columns, &watermark.column)?;
            if !matches!(columns[column].ty, Type::Long | Type::Timestamp) {
                let message = format!("the event time cannot be a {}", columns[column].ty);
                return fail(watermark.column.span, message, "declare it TIMESTAMP, or LONG for epoch milliseconds");
            }
            let time = event_time(length(watermark.delay_ms, watermark.span)?, &mut properties);
            event = Some((column, time.map_err(|error| locate(connector, error))?));
        }
        let info = StreamInfo { name: &input.name.text, columns: &columns, zone: &zone };
        let class = connector.class.value.rsplit('.').next().unwrap_or_default();
        let envelope = downpour_connectors::envelope_columns(class, &mut properties, &columns)
            .map_err(|error| locate(connector, error))?;
        let in_value = StreamInfo { columns: &envelope.others(&columns), ..info };
        let (serde, format) = self.format(&in_value, input.serde.as_ref(), &[], input.name.span)?;
        check_format(connector, &format)?;
        let envelope = if key.is_empty() { envelope } else { envelope.for_table(&key, &columns, &zone) };
        let format = envelope.around(format);
        let source = resolve(&self.options.registry.sources, connector).and_then(|found| {
            let made = match found {
                Ok(make) => make(&info, properties, &format),
                Err(name) => downpour_connectors::source(name, properties, &format, &columns),
            };
            made.map_err(|error| locate(connector, error))
        });
        let source = source.map_err(|error| self.errors.push(error)).ok();
        let clock = event.map_or(Clock::Wall, |(column, _)| Clock::Event(columns[column].ty));
        let kind = Kind::Input(Input {
            source,
            format,
            event,
            is_table: !key.is_empty(),
            description: describe_both(&serde, connector),
        });
        let node = self.push(&input.name.text, clock, Vec::new(), columns.clone(), kind);
        let role = if key.is_empty() { Role::Input } else { Role::Table(key) };
        self.streams.push(Stream { name: input.name.clone(), columns, node, role, is_target: false });
        Ok(())
    }

    pub(super) fn create_output(&mut self, output: &External) -> Result<()> {
        self.check_new(&output.name)?;
        let union = self.define_target(&output.name, catalog::columns(&output.columns)?, Role::Output);
        self.output(&output.name.text, union, output.serde.as_ref(), &output.connector)
    }

    /// Writes a node's rows out.
    pub(super) fn output(
        &mut self,
        name: &str,
        node: NodeId,
        serde: Option<&Component>,
        connector: &Component,
    ) -> Result<()> {
        let (columns, zone) = (self.plan.nodes[node].columns.clone(), self.plan.zone.clone());
        let info = StreamInfo { name, columns: &columns, zone: &zone };
        // The console is for people, who would rather see a row than have it refused for holding the separator.
        let is_console = connector.class.value.to_lowercase().ends_with("consoleoutput");
        let defaults = [("serde.simpleserde.allowseparator", if is_console { "true" } else { "false" })];
        let is_named = serde.is_some();
        let mut properties = self.settings.properties(connector, &[]);
        let class = connector.class.value.rsplit('.').next().unwrap_or_default();
        let in_value = downpour_connectors::serde_columns(class, &mut properties, &columns)
            .map_err(|error| locate(connector, error))?;
        let (serde, format) =
            self.format(&StreamInfo { columns: &in_value, ..info }, serde, &defaults, connector.span)?;
        check_format(connector, &format)?;
        let sink = match resolve(&self.options.registry.sinks, connector)? {
            Ok(make) => make(&info, properties, &format).map(|sink| downpour_connectors::Output::plain(sink, &format)),
            Err(class) => {
                let console = &self.options.console;
                let spec = OutputSpec { stream: name, columns: &columns, format: &format, zone: &zone, console };
                downpour_connectors::output(class, &spec, properties)
            }
        };
        let downpour_connectors::Output { sink, encoder, uses_serde } =
            sink.map_err(|error| locate(connector, error))?;
        if is_named && !uses_serde {
            let message = format!("{} writes columns, so it takes no SerDe", connector.class.written);
            return fail(serde.class.span, message, "remove the SERDE clause");
        }
        let description = if uses_serde { describe_both(&serde, connector) } else { describe(connector) };
        let sink = Some(sink);
        self.owner = format!("output {name}");
        self.add(name, &[node], columns, Kind::Output(Output { sink, encoder, description }));
        Ok(())
    }
}
