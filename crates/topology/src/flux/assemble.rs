//! From a document to a topology.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use downpour_engine::{Error, Result};

use super::document::{Definition, Document, GroupingKind, Placed, Stream};
use super::object::{Components, Object};
use super::stock::{self, Stock};
use super::{Loaded, Options, default_name, explain};
use crate::{ComponentDeclarer, Config, DEFAULT_STREAM, Grouping, TopologyBuilder};

struct Assembler<'a> {
    options: &'a Options,
    stock: Stock<'a>,
    components: Components,
    builder: TopologyBuilder,
    /// By id.
    class_names: BTreeMap<String, String>,
}

fn id_of(definition: &Placed<Definition>) -> &str {
    definition.value.id.as_deref().unwrap_or_default()
}

fn configure<'a, K>(declarer: ComponentDeclarer<'a, K>, written: &Definition) -> ComponentDeclarer<'a, K> {
    let settings = written.config.iter().fold(declarer, |declarer, (key, value)| declarer.set(key, value.clone()));
    written.num_tasks.into_iter().fold(settings, ComponentDeclarer::tasks).parallelism(written.parallelism.unwrap_or(1))
}

pub fn assemble(document: Document, path: &Path, options: &Options, warnings: &mut Vec<String>) -> Result<Loaded> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside = || Some(folder.join("resources")).filter(|it| it.is_dir()).unwrap_or_else(|| folder.to_owned());
    let stock = Stock { resources: options.resources.clone().unwrap_or_else(beside), options, warnings };
    let (components, builder, class_names) = Default::default();
    let mut assembler = Assembler { options, stock, components, builder, class_names };
    let config: Config = document.config.clone().into_iter().collect();
    assembler.add_all(&document, &config)?;
    for (id, &hint) in &options.parallelism {
        assembler.builder.set_parallelism(id, hint).map_err(|error| error.within(path.display().to_string()))?;
    }

    let name = document.name.clone().unwrap_or_else(|| default_name(path));
    let topology = assembler.builder.build(&name, config).map_err(|error| {
        let place = blame(&document, &error.message).map_or_else(|| path.display().to_string(), str::to_owned);
        error.within(place)
    })?;
    for component in topology.components() {
        let (id, tasks) = (component.id(), component.tasks().len());
        if options.parallelism.get(id).is_some_and(|&hint| hint != tasks) {
            assembler
                .stock
                .warnings
                .push(format!("{}: \"{id}\" keeps the {tasks} tasks that the file sets or allows", path.display()));
        }
    }
    Ok(Loaded { plan: explain::plan(&topology, &assembler.class_names), topology })
}

/// The line that an error of the builder is about. Such errors begin with their component.
fn blame<'a>(document: &'a Document, message: &str) -> Option<&'a str> {
    let (title, complaint) = message.split_once(": ")?;
    let names = |text: &str, id: &str| text.contains(&format!("\"{id}\""));
    let is_meant = |stream: &&Placed<Stream>| names(title, &stream.value.to) && names(complaint, &stream.value.from);
    let component = || document.spouts.iter().chain(&document.bolts).find(|it| names(title, id_of(it)));
    document.streams.iter().find(is_meant).map(|stream| &*stream.place).or_else(|| Some(&component()?.place))
}

impl Assembler<'_> {
    fn object(&self, definition: &Placed<Definition>) -> Result<Object> {
        Object::new(&definition.value, &definition.file, &definition.place, &self.components)
    }

    fn add_all(&mut self, document: &Document, config: &Config) -> Result<()> {
        for component in &document.components {
            self.components.insert(id_of(component).into(), Rc::new(self.object(component)?));
        }
        match &document.source {
            Some(source) if document.spouts.len() + document.bolts.len() + document.streams.len() > 0 => {
                return Err(source.error("a file with a topologySource cannot have spouts, bolts or streams"));
            }
            Some(source) => {
                let (object, known) = (self.object(source)?, &self.options.classes.topologies);
                let make =
                    known.get(object.class_name()).ok_or_else(|| stock::unknown(&object, "topology", known, &[]))?;
                self.builder = make(&object, config)?;
                object.finish()?;
            }
            None => self.add_graph(document)?,
        }
        for hook in &document.worker_hooks {
            let (object, known) = (self.object(hook)?, &self.options.classes.worker_hooks);
            let add =
                known.get(object.class_name()).ok_or_else(|| stock::unknown(&object, "worker_hook", known, &[]))?;
            add(&object, &mut self.builder)?;
            object.finish()?;
        }
        for (id, component) in &self.components {
            if component.is_read() {
                component.finish()?;
            } else {
                let unused = format!("the component \"{id}\", a {}, has no effect", component.class_name());
                self.stock.warnings.push(component.error(unused).message);
            }
        }
        Ok(())
    }

    fn add_graph(&mut self, document: &Document) -> Result<()> {
        let has = |list: &[Placed<Definition>], id: &str| list.iter().any(|it| id_of(it) == id);
        if let Some(stream) = document.streams.iter().find(|stream| !has(&document.bolts, &stream.value.to)) {
            let kind = if has(&document.spouts, &stream.value.to) { "is a spout" } else { "is not a bolt" };
            return Err(stream.error(format!("this stream leads to \"{}\", which {kind}", stream.value.to)));
        }
        for spout in &document.spouts {
            let (id, object, known) = (id_of(spout), self.object(spout)?, &self.options.classes.spouts);
            let declarer = match known.get(object.class_name()) {
                Some(add) => add(&object, &mut self.builder, id)?,
                None => self.stock.spout(&object, &mut self.builder, id)?,
            };
            configure(declarer, &spout.value);
            self.added(id, &object)?;
        }
        for bolt in &document.bolts {
            let id = id_of(bolt);
            let streams = document.streams.iter().filter(|stream| stream.value.to == id);
            let inputs: Vec<_> = streams.map(|it| Ok((&it.value, self.grouping(it)?))).collect::<Result<_>>()?;
            if inputs.is_empty() {
                self.stock.warnings.push(bolt.error(format!("no stream leads to \"{id}\", so it is left out")).message);
                continue;
            }
            let object = self.object(bolt)?;
            let declarer = match self.options.classes.bolts.get(object.class_name()) {
                Some(add) => add(&object, &mut self.builder, id)?,
                None => self.stock.bolt(&object, &mut self.builder, id)?,
            };
            inputs.into_iter().fold(configure(declarer, &bolt.value), |declarer, (stream, grouping)| {
                let stream_id = stream.grouping.stream_id.as_deref().unwrap_or(DEFAULT_STREAM);
                declarer.grouping((&*stream.from, stream_id), grouping)
            });
            self.added(id, &object)?;
        }
        Ok(())
    }

    fn added(&mut self, id: &str, object: &Object) -> Result<()> {
        self.class_names.insert(id.into(), object.class_name().into());
        object.finish()
    }

    fn grouping(&self, stream: &Placed<Stream>) -> Result<Grouping> {
        let written = &stream.value.grouping;
        let lacks = |what: &str| -> Error { stream.error(format!("this grouping needs {what}")) };
        Ok(match written.kind {
            GroupingKind::Shuffle => Grouping::Shuffle,
            GroupingKind::LocalOrShuffle => Grouping::LocalOrShuffle,
            GroupingKind::None => Grouping::None,
            GroupingKind::All => Grouping::All,
            GroupingKind::Global => Grouping::Global,
            GroupingKind::Direct => Grouping::Direct,
            GroupingKind::Fields => Grouping::Fields(written.args.clone().ok_or_else(|| lacks("its fields, in args"))?),
            GroupingKind::Custom => {
                let class = written.custom_class.as_ref().ok_or_else(|| lacks("a customClass"))?;
                let object = Object::new(class, &stream.file, &stream.place, &self.components)?;
                let grouping = match self.options.classes.groupings.get(object.class_name()) {
                    Some(make) => make(&object)?,
                    None => self.stock.grouping(&object)?,
                };
                object.finish().map(|()| grouping)?
            }
        })
    }
}
