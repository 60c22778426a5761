//! The built-in classes: the shell wrappers, the connectors, and stand-ins for Storm's small components.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use downpour_engine::{Error, Result};
use downpour_formats::{Type, Zone, nearest};

use super::{Object, Options, kafka, redis};
use crate::connect::Connector;
use crate::shell::Shell;
use crate::{
    BasicBolt, BasicCollector, BoltDeclarer, ComponentDeclarer, Declarer, Grouping, Spout, SpoutCollector,
    SpoutDeclarer, TopologyBuilder, Tuple, values,
};

const SHELL_SPOUT: &str = "flux.wrappers.spouts.FluxShellSpout";
const CONNECTOR_SPOUT: &str = "downpour.ConnectorSpout";
const KAFKA_SPOUT: &str = "kafka.spout.KafkaSpout";
const WORD_SPOUT: &str = "testing.TestWordSpout";
const SHELL_BOLT: &str = "flux.wrappers.bolts.FluxShellBolt";
const CONNECTOR_BOLT: &str = "downpour.ConnectorBolt";
const KAFKA_BOLT: &str = "kafka.bolt.KafkaBolt";
const REDIS_BOLT: &str = "redis.bolt.RedisStoreBolt";
const LOG_BOLT: &str = "flux.wrappers.bolts.LogInfoBolt";
const COUNT_BOLT: &str = "testing.TestWordCounter";
const PARTIAL_KEY: &str = "grouping.PartialKeyGrouping";

pub struct Stock<'a> {
    pub options: &'a Options,
    pub resources: PathBuf,
    pub warnings: &'a mut Vec<String>,
}

/// For a class that is neither among the `registered` nor the `stock` ones of its `kind`.
pub fn unknown<T>(object: &Object, kind: &str, registered: &BTreeMap<String, T>, stock: &[&str]) -> Error {
    let whole = |name: &&str| format!("{}{name}", if name.starts_with("downpour.") { "" } else { "org.apache.storm." });
    let known: Vec<String> = registered.keys().cloned().chain(stock.iter().map(whole)).collect();
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let is_near = |name: &&String| nearest(&last(object.class_name()), [&*last(name)]).is_some();
    let mut hint = known.iter().find(is_near).map(|near| format!("did you mean {near}? If not, ")).unwrap_or_default();
    hint += &format!("write it in Rust and register it under this name, with flux::Classes::{kind}");
    if let [shell, connector, ..] = stock {
        hint += &format!(
            "; or run it as a program in any language, with {}; or use a connector, with {connector}",
            whole(shell)
        );
    }
    let (kind, name) = (kind.replace('_', " "), object.class_name());
    object.error(format!("no {kind} is known as {name}, and Java classes do not run here")).hint(hint)
}

impl Stock<'_> {
    pub fn spout<'b>(
        &mut self,
        object: &Object,
        builder: &'b mut TopologyBuilder,
        id: &str,
    ) -> Result<SpoutDeclarer<'b>> {
        let connector = match object.stock_name() {
            SHELL_SPOUT => return own_settings(object, builder.shell_spout(id, self.shell(object)?)),
            WORD_SPOUT => {
                let _is_distributed: Option<bool> = object.arguments().get(0)?;
                return Ok(builder.spout(id, || Words));
            }
            KAFKA_SPOUT => kafka::spout(object, self.warnings)?,
            CONNECTOR_SPOUT => {
                let connector = self.connector(object)?;
                let connector = object.property("attempts")?.into_iter().fold(connector, Connector::attempts);
                let delay = object.property::<String>("retryDelay")?.map(|text| {
                    downpour_formats::parse_duration(&text)
                        .ok_or_else(|| object.error("retryDelay must be a time, such as 200ms"))
                });
                delay.transpose()?.into_iter().fold(connector, Connector::retry_delay)
            }
            _ => {
                let stock = [SHELL_SPOUT, CONNECTOR_SPOUT, KAFKA_SPOUT, WORD_SPOUT];
                return Err(unknown(object, "spout", &self.options.classes.spouts, &stock));
            }
        };
        builder
            .connector_spout(id, connector)
            .map_err(|error| Error { hint: error.hint, ..object.error(error.message) })
    }

    pub fn bolt<'b>(
        &mut self,
        object: &Object,
        builder: &'b mut TopologyBuilder,
        id: &str,
    ) -> Result<BoltDeclarer<'b>> {
        let connector = match object.stock_name() {
            SHELL_BOLT => return own_settings(object, builder.shell_bolt(id, self.shell(object)?)),
            LOG_BOLT => return Ok(builder.basic_bolt(id, || Log)),
            COUNT_BOLT => return Ok(builder.basic_bolt(id, Count::default)),
            KAFKA_BOLT => kafka::bolt(object, self.warnings)?,
            REDIS_BOLT => redis::bolt(object, self.warnings)?,
            CONNECTOR_BOLT => self.connector(object)?,
            _ => {
                let stock = [SHELL_BOLT, CONNECTOR_BOLT, KAFKA_BOLT, REDIS_BOLT, LOG_BOLT, COUNT_BOLT];
                return Err(unknown(object, "bolt", &self.options.classes.bolts, &stock));
            }
        };
        builder.connector_bolt(id, connector).map_err(|error| Error { hint: error.hint, ..object.error(error.message) })
    }

    pub fn grouping(&self, object: &Object) -> Result<Grouping> {
        match (object.stock_name(), object.arguments()) {
            (PARTIAL_KEY, arguments) if arguments.is_empty() => Ok(Grouping::PartialKey(Vec::new())),
            (PARTIAL_KEY, arguments) => Object::fields(arguments, 0).map(Grouping::PartialKey),
            _ => Err(unknown(object, "grouping", &self.options.classes.groupings, &[PARTIAL_KEY])),
        }
    }

    fn shell(&self, object: &Object) -> Result<Shell> {
        let arguments = object.arguments();
        let command = Some(arguments.texts(0)?).filter(|command| !command.is_empty());
        let mut shell = Shell::new(command.ok_or_else(|| arguments.wrong(0, "must name a program"))?);
        if arguments.len() > 1 {
            arguments.get::<Vec<serde_json::Value>>(0)?;
            shell = shell.fields(arguments.texts(1)?);
        }
        for call in object.calls("setDefaultStream") {
            shell = shell.fields(call.texts(0)?);
        }
        for call in object.calls("setNamedStream") {
            shell = shell.stream(&call.get::<String>(0)?, call.texts(1)?);
        }
        for call in object.calls("setEnv") {
            shell = call.entries(0)?.into_iter().fold(shell, |shell, (name, value)| shell.env(name, value));
        }
        let moves = object.calls("changeChildCWD").try_fold(true, |_, call| call.get(0))?;
        Ok(if moves { shell.folder(&self.resources) } else { shell })
    }

    fn connector(&self, object: &Object) -> Result<Connector> {
        let arguments = object.arguments();
        let mut connector = Connector::new(arguments.get::<String>(0)?).console(self.options.console.clone());
        for (name, value) in if arguments.len() > 1 { arguments.entries(1)? } else { Vec::new() } {
            connector = connector.property(name, value);
        }
        connector = object.property::<String>("serde")?.into_iter().fold(connector, Connector::serde);
        for call in object.calls("setSerdeProperties") {
            connector =
                call.entries(0)?.into_iter().fold(connector, |it, (name, value)| it.serde_property(name, value));
        }
        if let Some(zone) = object.property::<String>("timezone")? {
            connector = connector.zone(Zone::parse(&zone).map_err(|why| object.error(why))?);
        }
        for call in object.calls("setFields") {
            for field in call.texts(0)? {
                let (name, ty) = field.trim().split_once(' ').unwrap_or((field.trim(), "STRING"));
                let unknown = || {
                    let error = call.wrong(0, &format!("gives \"{name}\" the unknown type {ty}"));
                    error.hint("write a field as \"price DECIMAL(10, 2)\", in quotes if it has a comma")
                };
                connector = connector.field(name, parse_type(ty).ok_or_else(unknown)?);
            }
        }
        Ok(connector)
    }
}

fn own_settings<'a, K>(object: &Object, declarer: ComponentDeclarer<'a, K>) -> Result<ComponentDeclarer<'a, K>> {
    object.calls("addComponentConfig").try_fold(declarer, |declarer, call| {
        Ok(declarer.set(&call.get::<String>(0)?, call.get::<serde_json::Value>(1)?))
    })
}

fn parse_type(text: &str) -> Option<Type> {
    use Type::*;

    let text = text.replace(' ', "").to_uppercase();
    if let Some(digits) = text.strip_prefix("DECIMAL(") {
        let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
        let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
        return ((1..=38).contains(&precision) && scale <= precision).then_some(Decimal { precision, scale });
    }
    let plain = [Boolean, Int, Long, Float, Double, AnyDecimal, String, Date, Time, Timestamp];
    plain.into_iter().find(|ty| ty.to_string() == text)
}

struct Log;

impl BasicBolt for Log {
    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> crate::Result {
        out.context().log(format_args!("{input:?}"));
        Ok(())
    }
}

struct Words;

impl Spout for Words {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> crate::Result {
        out.emit(values![fastrand::choice(["drizzle", "hail", "rain", "sleet", "snow"])], None)?;
        out.pause(Duration::from_millis(100));
        Ok(())
    }
}

#[derive(Default)]
struct Count(foldhash::HashMap<String, i64>);

impl BasicBolt for Count {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word", "count"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> crate::Result {
        if !input.is_tick() {
            let word: &str = input.get(0)?;
            let count = self.0.entry(word.into()).or_default();
            *count += 1;
            out.emit(values![word, *count])?;
        }
        Ok(())
    }
}
