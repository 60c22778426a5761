//! Turns a Thrift `StormTopology` of shell components into a Flux file.

use serde_json::{Map, Value as Json, json};

use super::codec::{Struct, Value};

const SHELL_SPOUT: &str = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout";
const SHELL_BOLT: &str = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt";
const NO_JAVA: &str = "and downpour runs no Java";

/// The file's text, or why the topology cannot run.
pub fn file(name: &str, config: &Map<String, Json>, topology: &Struct) -> Result<String, String> {
    if let Some(hook) = topology.list(4).first() {
        return Err(format!("the topology has a worker hook, {}, {NO_JAVA}", serialized(hook)));
    }
    let (mut streams, mut java) = (Vec::new(), Vec::new());
    let mut components = |id: i16, kind: &str, class: &str| -> Result<Vec<Json>, String> {
        let mut components = Vec::new();
        for (id, spec) in topology.map(id) {
            let (id, spec) = id.text().zip(spec.fields()).ok_or(format!("a {kind} has no id or no definition"))?;
            let (code, common) = (spec.fields(1), spec.fields(2));
            let within = |why: String| format!("the {kind} \"{id}\" {why}");
            match java_class(code.get(1), code.get(3)) {
                Some(class) => java.push(within(format!("is {class}"))),
                None => components.push(component(id, class, code.fields(2), common).map_err(within)?),
            }
            for (from, how) in common.map(1) {
                streams.push(stream(from, id, how).map_err(within));
            }
        }
        Ok(components)
    };
    let (spouts, bolts) = (components(1, "spout", SHELL_SPOUT)?, components(2, "bolt", SHELL_BOLT)?);
    if !java.is_empty() {
        return Err(format!(
            "{}, {NO_JAVA}. Only shell components can be submitted over Thrift: write the others as programs that speak \
             the multilang protocol, or describe the topology in a Flux file, where Storm's stock classes have \
             stand-ins, and use `downpour submit`",
            java.join(", ")
        ));
    }
    let streams: Vec<Json> = streams.into_iter().collect::<Result<_, _>>()?;
    Ok(yaml(&json!({"name": name, "config": config, "spouts": spouts, "bolts": bolts, "streams": streams})))
}

fn component(id: &str, class: &str, shell: &Struct, common: &Struct) -> Result<Json, String> {
    let program = shell.text(1).filter(|program| !program.is_empty()).ok_or("has no command")?;
    let command: Vec<&str> = [program].into_iter().chain(shell.text(2)).collect();
    let declare = |(stream, info): &(Value, Value)| {
        Some(json!({"name": "setNamedStream", "args": [stream.text()?, texts(info.fields()?.list(1))?]}))
    };
    let methods: Vec<Json> = common.map(2).iter().map(declare).collect::<Option<_>>().ok_or("has a damaged stream")?;
    let mut config = settings(common.text(4)).map_err(|why| format!("has wrong settings: {why}"))?;
    let tasks = config.remove("topology.tasks");
    Ok(json!({
        "id": id, "className": class, "constructorArgs": [command], "configMethods": methods, "config": config,
        "parallelism": common.number(3).unwrap_or(1).max(1), "numTasks": tasks,
    }))
}

/// A JSON object of settings, in which null means unset.
pub fn settings(text: Option<&str>) -> Result<Map<String, Json>, serde_json::Error> {
    let given: Option<Map<String, Json>> = serde_json::from_str(text.filter(|it| !it.is_empty()).unwrap_or("null"))?;
    Ok(given.into_iter().flatten().filter(|(_, value)| !value.is_null()).collect())
}

fn stream(from: &Value, to: &str, how: &Value) -> Result<Json, String> {
    let damaged = || "has a damaged input".to_owned();
    let (from, how) = from.fields().zip(how.fields()).ok_or_else(damaged)?;
    let (source, stream) = from.text(1).zip(from.text(2)).ok_or_else(damaged)?;
    if let Some(class) = java_class(how.get(7), how.get(6)) {
        return Err(format!("groups the tuples of \"{source}\" with {class}, {NO_JAVA}"));
    }
    let fields = texts(how.list(1)).ok_or_else(damaged)?;
    let kind = match how.0.first().map(|(id, _)| id) {
        Some(1) if fields.is_empty() => "GLOBAL",
        Some(1) => "FIELDS",
        Some(2) => "SHUFFLE",
        Some(3) => "ALL",
        Some(4) => "NONE",
        Some(5) => "DIRECT",
        Some(8) => "LOCAL_OR_SHUFFLE",
        _ => return Err(format!("has no grouping for the tuples of \"{source}\"")),
    };
    Ok(json!({"from": source, "to": to, "grouping": {"type": kind, "streamId": stream, "args": fields}}))
}

fn texts(values: &[Value]) -> Option<Vec<&str>> {
    values.iter().map(Value::text).collect()
}

/// Names the Java code in a union that has either a serialised object or a `JavaObject`.
fn java_class(object: Option<&Value>, named: Option<&Value>) -> Option<String> {
    let named = named.map(|named| format!("the Java class {}", named.fields().and_then(|it| it.text(1)).unwrap_or("")));
    named.or(object.map(serialized))
}

/// Java's serial form opens with a magic number, a version, two tags, and the length and name of the class.
fn serialized(object: &Value) -> String {
    let class = || {
        let (length, rest) = object.bytes()?.strip_prefix(b"\xac\xed\x00\x05sr")?.split_first_chunk()?;
        str::from_utf8(rest.get(..u16::from_be_bytes(*length).into())?).ok()
    };
    class().map_or("a Java object".into(), |class| format!("the Java class {class}"))
}

/// JSON is YAML, once the characters are escaped that YAML forbids or folds, and the `$` of Flux's variables. All of
/// them can only be inside strings.
fn yaml(document: &Json) -> String {
    let mut text = String::new();
    for letter in format!("{document:#}").chars() {
        match letter {
            '$' | '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", letter as u32);
            }
            _ => text.push(letter),
        }
    }
    text + "\n"
}
