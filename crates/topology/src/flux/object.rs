//! A Flux object as data: its class, its arguments and the methods called on it.
//!
//! Whoever stands in for the class reads what it understands. What nobody has read is then refused, so that no setting
//! is dropped silently.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use downpour_engine::{Error, Result};
use downpour_formats::nearest;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::document::{Definition, place};

/// The objects that a reference can name.
pub type Components = BTreeMap<String, Rc<Object>>;

/// What a Flux file says about one spout, bolt, grouping or helper.
pub struct Object {
    class_name: String,
    place: String,
    factory: Option<String>,
    arguments: Arguments,
    calls: Vec<Call>,
    is_read: Cell<bool>,
}

struct Call {
    method: String,
    arguments: Arguments,
    is_read: Cell<bool>,
}

/// The arguments of a constructor, a factory or a method.
pub struct Arguments {
    /// As in "the constructor of a.B".
    owner: String,
    place: String,
    each: Vec<Argument>,
}

struct Argument {
    value: Value,
    /// What a `ref` or a `reflist` names.
    objects: Option<Vec<Rc<Object>>>,
    place: String,
    is_read: Cell<bool>,
}

impl Argument {
    fn new(value: &Value, place: String, components: &Components) -> Result<Self> {
        let find = |id: &Value| {
            let id = id.as_str().unwrap_or_default();
            components.get(id).cloned().ok_or_else(|| {
                let near = nearest(id, components.keys().map(String::as_str));
                let hint = near.map(|near| format!("did you mean \"{near}\"?"));
                Error::new(format!("{place}: no component \"{id}\" is defined before this"))
                    .hint(hint.unwrap_or_else(|| "list it under components, above whatever refers to it".into()))
            })
        };
        let objects = match value.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next()) {
            Some((key, id)) if key == "ref" => Some(vec![find(id)?]),
            Some((key, Value::Array(ids))) if key == "reflist" => Some(ids.iter().map(find).collect::<Result<_>>()?),
            _ => None,
        };
        Ok(Self { value: value.clone(), objects, place, is_read: Cell::new(false) })
    }
}

impl Arguments {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.each.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.each.is_empty()
    }

    /// The value at `index`, from 0. As an `Option` it may be missing.
    pub fn get<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        let Some(argument) = self.each.get(index) else {
            return T::deserialize(Value::Null).map_err(|_| self.wrong(index, "is missing"));
        };
        argument.is_read.set(true);
        if argument.objects.is_some() {
            return Err(self.wrong(index, "must be a value, not a reference"));
        }
        // YAML takes a password or a topic of digits for a number.
        let as_text = |error| match &argument.value {
            Value::Number(_) | Value::Bool(_) => T::deserialize(Value::from(argument.value.to_string())).or(Err(error)),
            Value::String(text) => serde_json::from_str(text).or(Err(error)),
            _ => Err(error),
        };
        T::deserialize(&argument.value).or_else(as_text).map_err(|error| {
            let expected =
                error.to_string().rsplit_once("expected ").map(|(_, expected)| format!("must be {expected}"));
            self.wrong(index, &expected.unwrap_or_else(|| format!("is wrong: {error}")))
        })
    }

    /// The list at `index`, or else all the arguments from there on, as with Java's `String...`.
    pub(super) fn texts(&self, index: usize) -> Result<Vec<String>> {
        match self.get(index)? {
            Value::Array(items) if items.iter().all(is_scalar) => Ok(items.iter().map(text_of).collect()),
            Value::Array(_) => Err(self.wrong(index, "must be a list of strings")),
            _ => (index..self.len().max(index + 1)).map(|index| self.get(index)).collect(),
        }
    }

    /// The map at `index`, or the `java.util.Properties` or `HashMap` that it refers to.
    pub(super) fn entries(&self, index: usize) -> Result<Vec<(String, String)>> {
        if !self.is_reference(index) {
            let map: serde_json::Map<String, Value> = self.get(index)?;
            return Ok(map.iter().map(|(key, value)| (key.clone(), text_of(value))).collect());
        }
        let map = self.object(index)?.among(&["java.util.Properties", "java.util.HashMap"])?;
        let puts = map.calls("put").chain(map.calls("setProperty"));
        puts.map(|put| Ok((put.get(0)?, text_of(&put.get(1)?)))).collect()
    }

    /// The objects that the `ref` or `reflist` at `index` names.
    pub fn objects(&self, index: usize) -> Result<Vec<&Object>> {
        let argument = self.each.get(index).ok_or_else(|| self.wrong(index, "is missing"))?;
        let objects =
            argument.objects.as_ref().ok_or_else(|| self.wrong(index, "must be a reference, as in {ref: id}"))?;
        argument.is_read.set(true);
        Ok(objects.iter().map(|object| &**object).inspect(|object| object.is_read.set(true)).collect())
    }

    /// The object that the `ref` at `index` names.
    pub fn object(&self, index: usize) -> Result<&Object> {
        match self.objects(index)?[..] {
            [object] => Ok(object),
            _ => Err(self.wrong(index, "must name one object")),
        }
    }

    /// Whether the argument at `index` is a `ref` or a `reflist`.
    pub fn is_reference(&self, index: usize) -> bool {
        self.each.get(index).is_some_and(|argument| argument.objects.is_some())
    }

    /// An error that points at an argument. `complaint` completes "argument 1 of the method ...".
    pub fn wrong(&self, index: usize, complaint: &str) -> Error {
        let place = self.each.get(index).map_or(&self.place, |argument| &argument.place);
        Error::new(format!("{place}: argument {} of {} {complaint}", index + 1, self.owner))
    }

    fn finish(&self) -> Result<()> {
        match self.each.iter().position(|argument| !argument.is_read.get()) {
            Some(index) => Err(self.wrong(index, "is one too many")),
            None => Ok(()),
        }
    }
}

fn is_scalar(value: &Value) -> bool {
    value.is_string() || value.is_number() || value.is_boolean()
}

/// A list becomes its items with commas between them.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn setter(property: &str) -> String {
    let mut letters = property.chars();
    format!(
        "set{}{}",
        letters.next().map(|first| first.to_uppercase().to_string()).unwrap_or_default(),
        letters.as_str()
    )
}

impl Object {
    pub(super) fn new(written: &Definition, file: &str, at: &str, components: &Components) -> Result<Self> {
        let class = written.class_name.as_ref().ok_or_else(|| Error::new(format!("{at}: className is missing")))?;
        let (class_name, at) = (class.value.clone(), place(file, class));
        let arguments = |owner: &str, at: String, values: &Option<Vec<Spanned<Value>>>| {
            let each = values.iter().flatten().map(|it| Argument::new(&it.value, place(file, it), components));
            Ok::<_, Error>(Arguments {
                owner: format!("{owner} of {class_name}"),
                place: at,
                each: each.collect::<Result<_>>()?,
            })
        };
        let call = |method, arguments| Call { method, arguments, is_read: Cell::new(false) };
        let mut calls = Vec::new();
        for property in written.properties.iter().flatten() {
            let (at, property) = (place(file, property), &property.value);
            let value = match (&property.reference, &property.reflist) {
                (Some(id), _) => serde_json::json!({ "ref": id }),
                (_, Some(ids)) => serde_json::json!({ "reflist": ids }),
                _ => property.value.clone(),
            };
            let mut only = arguments(&format!("the property {}", property.name), at.clone(), &None)?;
            only.each.push(Argument::new(&value, at, components)?);
            calls.push(call(setter(&property.name), only));
        }
        for method in written.config_methods.iter().flatten() {
            let (at, method) = (place(file, method), &method.value);
            calls.push(call(method.name.clone(), arguments(&format!("the method {}", method.name), at, &method.args)?));
        }
        let arguments = match &written.factory {
            Some(name) => arguments(&format!("the factory {name}"), at.clone(), &written.factory_args)?,
            None => arguments("the constructor", at.clone(), &written.constructor_args)?,
        };
        let factory = written.factory.clone().or_else(|| written.method_name.clone());
        Ok(Self { class_name, place: at, factory, arguments, calls, is_read: Cell::new(false) })
    }

    /// Its `className`.
    pub fn class_name(&self) -> &str {
        &self.class_name
    }

    /// Its `factory`, or the `methodName` of a `topologySource`.
    pub fn factory(&self) -> Option<&str> {
        self.factory.as_deref()
    }

    /// Its `constructorArgs`, or with a factory its `factoryArgs`.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }

    /// The arguments of each call of a method, in order. A property counts as a call of its setter.
    pub fn calls(&self, method: &str) -> impl Iterator<Item = &Arguments> {
        let calls = self.calls.iter().filter(move |call| call.method == method);
        calls.inspect(|call| call.is_read.set(true)).map(|call| &call.arguments)
    }

    /// The last value given to a property or to its setter.
    pub fn property<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.calls(&setter(name)).try_fold(None, |_, arguments| arguments.get(0).map(Some))
    }

    /// An error that points at it.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(format!("{}: {message}", self.place))
    }

    /// The class without the package that all of Storm's share, if it has that.
    pub(super) fn stock_name(&self) -> &str {
        let short = ["org.apache.storm.", "backtype.storm."].iter().find_map(|it| self.class_name.strip_prefix(it));
        short.unwrap_or(&self.class_name)
    }

    /// Refuses it unless it is of one of these classes.
    pub(super) fn among(&self, stock_names: &[&str]) -> Result<&Self> {
        if stock_names.contains(&self.stock_name()) {
            return Ok(self);
        }
        let error = self.error(format!("the class {} cannot be used here, since no Java runs", self.class_name));
        Err(error.hint(format!(
            "use {}, or the class downpour.ConnectorSpout or downpour.ConnectorBolt",
            stock_names.join(" or ")
        )))
    }

    /// A list of names, given as such or as a reference to Storm's `Fields`.
    pub(super) fn fields(arguments: &Arguments, index: usize) -> Result<Vec<String>> {
        match arguments.is_reference(index) {
            true => arguments.object(index)?.among(&["tuple.Fields"])?.arguments().texts(0),
            false => arguments.texts(index),
        }
    }

    /// Accepts calls that only tune the Java class, and says so.
    pub(super) fn ignore(&self, methods: &[&str], warnings: &mut Vec<String>) {
        for arguments in methods.iter().flat_map(|method| self.calls(method)) {
            arguments.each.iter().for_each(|argument| argument.is_read.set(true));
            warnings.push(format!("{}: {} has no effect here", arguments.place, arguments.owner));
        }
    }

    /// The object that the last call of a method was given.
    pub(super) fn reference(&self, method: &str) -> Result<Option<&Object>> {
        self.calls(method).try_fold(None, |_, arguments| arguments.object(0).map(Some))
    }

    /// Whether whoever was given a reference to it has looked at it.
    pub(super) fn is_read(&self) -> bool {
        self.is_read.get()
    }

    /// Refuses what has not been read.
    pub(super) fn finish(&self) -> Result<()> {
        self.arguments.finish()?;
        self.calls.iter().try_for_each(|Call { arguments, is_read, .. }| match is_read.get() {
            true => arguments.finish(),
            false => Err(Error::new(format!("{}: {} is not known here", arguments.place, arguments.owner))
                .hint("check its spelling, or remove it; docs/flux.md lists what the built-in classes take")),
        })
    }
}
