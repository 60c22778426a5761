//! A Flux file as it is written, with the files that it includes merged in.

use std::path::{Path, PathBuf};

use downpour_engine::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::parts::Included;
use super::substitution::Substitution;

/// Of components, of spouts and of bolts. Each is compared with the others, and a chain of references is freed by recursion.
const OBJECTS_MAX: usize = 2048;
const INCLUDES_MAX: usize = 100;
const DEPTH_MAX: usize = 64;
/// Each scalar is one, and so are the start and the end of each list or map. An alias counts as what it stands for.
const EVENTS_MAX: usize = 1_000_000;

/// Something written, with its file and line.
pub struct Placed<T> {
    pub place: String,
    pub file: String,
    pub value: T,
}

impl<T> Placed<T> {
    fn new(file: &str, written: Spanned<T>) -> Self {
        Self { place: place(file, &written), file: file.to_owned(), value: written.value }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(message).within(&self.place)
    }
}

pub fn place<T>(file: &str, written: &Spanned<T>) -> String {
    format!("{file}:{}", written.referenced.line())
}

/// A key with nothing after it is an empty list or map.
fn or_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a topology")]
struct Written {
    name: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    config: Map<String, Value>,
    components: Option<Vec<Spanned<Definition>>>,
    spouts: Option<Vec<Spanned<Definition>>>,
    bolts: Option<Vec<Spanned<Definition>>>,
    streams: Option<Vec<Spanned<Stream>>>,
    includes: Option<Vec<Spanned<Include>>>,
    topology_source: Option<Spanned<Definition>>,
    worker_hooks: Option<Vec<Spanned<Definition>>>,
}

/// An object. Only spouts and bolts use the keys from `parallelism` on.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object with a className")]
pub struct Definition {
    pub id: Option<String>,
    pub class_name: Option<Spanned<String>>,
    pub constructor_args: Option<Vec<Spanned<Value>>>,
    pub factory: Option<String>,
    pub factory_args: Option<Vec<Spanned<Value>>>,
    pub properties: Option<Vec<Spanned<Property>>>,
    pub config_methods: Option<Vec<Spanned<Method>>>,
    pub method_name: Option<String>,
    pub parallelism: Option<usize>,
    pub num_tasks: Option<usize>,
    #[serde(deserialize_with = "or_empty")]
    pub config: Map<String, Value>,
    on_heap_memory_load: IgnoredAny,
    off_heap_memory_load: IgnoredAny,
    cpu_load: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Property {
    pub name: String,
    #[serde(default)]
    pub value: Value,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub reflist: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Method {
    pub name: String,
    pub args: Option<Vec<Spanned<Value>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    pub from: String,
    pub to: String,
    pub grouping: Grouping,
    #[serde(default, rename = "name")]
    _label: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grouping {
    #[serde(rename = "type")]
    pub kind: GroupingKind,
    pub stream_id: Option<String>,
    pub args: Option<Vec<String>>,
    pub custom_class: Option<Definition>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum GroupingKind {
    Shuffle,
    Fields,
    All,
    Global,
    Direct,
    None,
    LocalOrShuffle,
    Custom,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Include {
    file: Spanned<String>,
    #[serde(default)]
    resource: bool,
    #[serde(default, rename = "override")]
    overrides: bool,
}

#[derive(Default)]
pub struct Document {
    pub name: Option<String>,
    pub config: Map<String, Value>,
    pub components: Vec<Placed<Definition>>,
    pub spouts: Vec<Placed<Definition>>,
    pub bolts: Vec<Placed<Definition>>,
    pub streams: Vec<Placed<Stream>>,
    pub source: Option<Placed<Definition>>,
    pub worker_hooks: Vec<Placed<Definition>>,
    pub includes: Vec<Included>,
}

fn placed<T>(file: &str, written: Option<Vec<Spanned<T>>>) -> Vec<Placed<T>> {
    written.into_iter().flatten().map(|item| Placed::new(file, item)).collect()
}

fn read(path: &Path) -> Result<String> {
    downpour_formats::read_definition_text(path)
        .map_err(|cause| Error::new(format!("cannot read {}: {cause}", path.display())))
}

fn parse(file: &str, text: &str, substitution: &mut Substitution) -> Result<Written> {
    // With YAML 1.1's booleans, no field could be called `y` or `n`.
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        coerce_quoted_scalars: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: DEPTH_MAX, max_events: EVENTS_MAX },
    };
    serde_saphyr::from_str_with_options(&substitution.apply(file, text)?, options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        Error::new(message).within(format!("{file}:{}", error.location().map_or(1, |at| at.line().max(1))))
    })
}

impl Document {
    pub fn read(path: &Path, substitution: &mut Substitution) -> Result<Self> {
        let file = path.display().to_string();
        let mut main = parse(&file, &read(path)?, substitution)?;
        let (includes, mut document) = (placed(&file, main.includes.take()), Self::default());
        if let Some(extra) = includes.get(INCLUDES_MAX) {
            return Err(extra.error(format!("a file may have at most {INCLUDES_MAX} includes")));
        }
        document.merge(&file, main, false)?;
        for include in includes {
            let path = include.value.path(path.parent().unwrap_or(Path::new("")));
            let (file, text) = (path.display().to_string(), read(&path).map_err(|it| it.within(&include.place))?);
            let included = parse(&file, &text, substitution)?;
            if let Some(nested) = included.includes.iter().flatten().next() {
                substitution
                    .warnings
                    .push(format!("{}: an included file's includes are not read", place(&file, nested)));
            }
            document.merge(&file, included, include.value.overrides)?;
            let named = include.value.file;
            document.includes.push(Included { line: named.referenced.line(), written: named.value, path });
        }
        Ok(document)
    }

    /// A file whose variables have no values may not be YAML, so then only the line with the name is read.
    pub fn name_in(path: &Path) -> Result<Option<String>> {
        let variables = Default::default();
        let mut substitution = Substitution::new(&variables);
        Self::read(path, &mut substitution).map(|document| document.name).or_else(|error| {
            let text = read(path)?;
            let line = text.lines().find(|line| line.starts_with("name:")).ok_or(error)?;
            Ok(parse(&path.display().to_string(), line, &mut substitution)?.name)
        })
    }

    fn merge(&mut self, file: &str, written: Written, overrides: bool) -> Result<()> {
        if overrides || self.name.is_none() {
            self.name = written.name.or(self.name.take());
        }
        for (key, value) in written.config {
            if overrides || !self.config.contains_key(&key) {
                self.config.insert(key, value);
            }
        }
        let lists = [&mut self.components, &mut self.spouts, &mut self.bolts];
        for (known, added) in lists.into_iter().zip([written.components, written.spouts, written.bolts]) {
            let mut ids = std::collections::BTreeSet::new();
            for definition in placed(file, added) {
                let id = definition.value.id.clone().ok_or_else(|| definition.error("this object has no id"))?;
                if !ids.insert(id.clone()) {
                    return Err(definition.error(format!("the id \"{id}\" is used twice")));
                }
                let is_full = known.len() == OBJECTS_MAX;
                match known.iter_mut().find(|other| other.value.id == definition.value.id) {
                    Some(other) if overrides => *other = definition,
                    Some(_) => {}
                    None if is_full => {
                        return Err(definition.error(format!("this list may have at most {OBJECTS_MAX} objects")));
                    }
                    None => known.push(definition),
                }
            }
        }
        self.streams.extend(placed(file, written.streams));
        self.worker_hooks.extend(placed(file, written.worker_hooks));
        self.source = self.source.take().or(written.topology_source.map(|source| Placed::new(file, source)));
        Ok(())
    }
}

impl Include {
    /// The main file's folder stands for the class path.
    fn path(&self, folder: &Path) -> PathBuf {
        let file = &self.file.value;
        if self.resource { folder.join(file.trim_start_matches('/')) } else { file.into() }
    }
}
