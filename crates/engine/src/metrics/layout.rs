//! The graph as users see it: without its unnamed nodes, and with the parts that run inside its sources.

use std::collections::BTreeSet;

use super::{Kind, OperatorStatus};
use crate::runtime::erased::{self, Node};

/// A status without counters for each node. Those without a name have no id.
pub(super) fn outline(nodes: &[Node]) -> Vec<OperatorStatus> {
    let (mut outline, mut taken) = (Vec::<OperatorStatus>::new(), BTreeSet::new());
    for node in nodes {
        let numbered = (2..).map(|number| format!("{} ({number})", node.name));
        let mut ids = std::iter::once(node.name.clone()).chain(numbered);
        let id = ids.find(|id| id.is_empty() || taken.insert(id.clone())).expect("the numbers have no end");
        let before = || node.inputs.iter().map(|&input| &outline[input]);
        let named = before().flat_map(|input| match &*input.id {
            "" => &input.inputs[..],
            _ => std::slice::from_ref(&input.id),
        });
        let inputs = named.cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let keyed = matches!(node.kind, erased::Kind::Exchange(_)) || before().any(|input| input.keyed);
        let kind = match node.kind {
            erased::Kind::Source { .. } => Kind::Source,
            erased::Kind::Call(_) => Kind::Call,
            erased::Kind::Operator { .. } => Kind::Operator,
            erased::Kind::Sink { .. } => Kind::Sink,
            _ => Kind::Map,
        };
        let (name, keyed) = (node.name.clone(), keyed && kind != Kind::Sink);
        outline.push(OperatorStatus { name, id, kind, inputs, keyed, ..OperatorStatus::default() });
    }
    outline
}

/// A bolt and the sink that it writes to may have one name.
pub(super) fn part_id(outline: &[OperatorStatus], name: &str) -> String {
    if outline.iter().any(|node| node.id == name) { format!("{name} (component)") } else { name.into() }
}

/// Adds the parts of the source `host` to the graph's `nodes`, and turns the names in their edges into ids.
pub(super) fn add_parts(nodes: &mut Vec<OperatorStatus>, host: &str, mut parts: Vec<OperatorStatus>) {
    let names: BTreeSet<String> = parts.iter().map(|part| part.name.clone()).collect();
    for part in &mut parts {
        part.id = part_id(nodes, &part.name);
        let id_of = |name: &String| match names.contains(name) {
            true => Some(part_id(nodes, name)),
            false => nodes.iter().find(|node| node.name == *name).map(|node| node.id.clone()),
        };
        part.inputs = part.inputs.iter().filter_map(id_of).collect::<BTreeSet<_>>().into_iter().collect();
        for fed in nodes.iter_mut().filter(|node| part.feeds.contains(&node.name)) {
            fed.inputs.retain(|input| input != host);
            fed.inputs.push(part.id.clone());
        }
    }
    nodes.iter_mut().filter(|node| node.id == host && !parts.is_empty()).for_each(|node| node.kind = Kind::Host);
    nodes.append(&mut parts);
}
