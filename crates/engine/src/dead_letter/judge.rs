//! Decides whether a correction may enter the job, and where.

use std::collections::{BTreeSet, HashMap};

use super::{Correction, DeadLetter, FeedOptions, Kind, Record, listing};
use crate::Result;
use crate::checkpoint::{Manifest, Storage};
use crate::operator::ThreadId;
use crate::runtime::Worker;
use crate::runtime::erased::{self, AnyDecoder, Node};

pub(super) struct Judge<'a> {
    worker: &'a Worker,
    manifest: &'a Manifest,
    options: &'a FeedOptions,
    /// By id. Each is `None` once it has been judged.
    letters: HashMap<String, Option<DeadLetter>>,
    /// These two are by source.
    nodes: Vec<usize>,
    pub decoders: Vec<Box<dyn AnyDecoder>>,
}

impl<'a> Judge<'a> {
    pub fn new(
        worker: &'a Worker,
        storage: &dyn Storage,
        manifest: &'a Manifest,
        options: &'a FeedOptions,
        corrections: &[Correction],
    ) -> Result<Self> {
        let (wanted, mut letters) = (BTreeSet::from_iter(corrections.iter().map(|each| &*each.id)), HashMap::new());
        let is_wanted = |name: &&String| {
            let prefix = listing::prefix(name);
            wanted.range(&*prefix..).next().is_some_and(|id| id.starts_with(&prefix))
        };
        for name in listing::objects(storage, Some(manifest))?.iter().filter(is_wanted) {
            let found = listing::letters_in(storage, name)?.into_iter().filter(|(id, _)| wanted.contains(&**id));
            letters.extend(found.map(|(id, letter)| (id, Some(letter))));
        }
        let sources = worker.nodes.iter().enumerate().filter_map(|(index, node)| match &node.kind {
            erased::Kind::Source { decoder, .. } => {
                Some((index, decoder(ThreadId { index: 0, count: 1, worker_first: 0 })))
            }
            _ => None,
        });
        let (nodes, decoders) = sources.unzip();
        Ok(Self { worker, manifest, options, letters, nodes, decoders })
    }

    pub fn source_for(&mut self, id: &str, record: &Record) -> Result<usize, String> {
        let letter = self.letters.get_mut(id).ok_or("this job has no dead letter with this id")?;
        let letter = letter.take().ok_or("this id is given more than once")?;
        // CQL says what kind of stream set a record aside.
        let name = letter.by.strip_prefix("input ").unwrap_or(&letter.by);
        let own = self.worker.source_names.iter().position(|source| *source == letter.by || source == name);
        let source = own.map_or_else(|| self.origin(&letter), Ok)?;
        let by = &letter.by;
        let doubt = if own.is_none() && letter.origin.is_none() {
            Some(format!("it is a row of \"{by}\", and the records that it was made of have been counted"))
        } else if own.is_none() && forks(&self.worker.nodes, self.nodes[source]) {
            Some(format!("\"{by}\" set it aside, but the input's other readers may have counted it"))
        } else if letter.kind == Kind::Late && record.as_bytes() == letter.record {
            Some("it is unchanged, so it would be late again".into())
        } else if matches!(record, Record::Text(text) if text.contains('\u{fffd}') && str::from_utf8(&letter.record).is_err())
        {
            Some("it still has the mark \u{fffd} in place of bytes that are not UTF-8".into())
        } else {
            None
        };
        if let Some(doubt) = doubt.filter(|_| !self.options.force) {
            return Err(format!("{doubt}; to feed it in all the same, use force"));
        }
        let decoder = &mut self.decoders[source];
        let chunk = decoder.chunk_of(std::slice::from_ref(record), self.options.header.as_deref())?;
        match decoder.decode(chunk, i64::MAX).1.complaint {
            Some(complaint) => Err(format!("it still cannot be read: {complaint}")),
            None => Ok(source),
        }
    }

    /// The source of a dead letter that was set aside further on.
    fn origin(&self, letter: &DeadLetter) -> Result<usize, String> {
        let names = &self.worker.source_names;
        let has_partition = |&source: &usize| {
            let known = self.manifest.sources.get(&names[source]).zip(letter.origin.as_ref());
            names.len() == 1 || known.is_some_and(|(state, (partition, _))| state.partitions.contains_key(partition))
        };
        match (&self.options.input, &Vec::from_iter((0..names.len()).filter(has_partition))[..]) {
            (Some(input), _) => {
                let named = names.iter().position(|name| name.eq_ignore_ascii_case(input));
                named.ok_or_else(|| format!("the job has no input \"{input}\", only {}", names.join(", ")))
            }
            (None, &[source]) => Ok(source),
            (None, _) => Err(format!("name the input that it is for: one of {}", names.join(", "))),
        }
    }
}

/// Whether what leaves a node has more than one reader, at once or further on.
fn forks(nodes: &[Node], mut node: usize) -> bool {
    loop {
        let mut readers = nodes
            .iter()
            .enumerate()
            .flat_map(|(index, reader)| reader.inputs.iter().filter(move |&&input| input == node).map(move |_| index));
        match (readers.next(), readers.next()) {
            (Some(only), None) => node = only,
            (first, _) => return first.is_some(),
        }
    }
}
