//! A topology in words.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::{Component, DEFAULT_STREAM, Grouping, Topology};

pub fn plan(topology: &Topology, class_names: &BTreeMap<String, String>) -> String {
    let (plan, mut text) = (&topology.shared.plan, format!("job {}\n", topology.name()));
    let mut order: Vec<usize> = (0..plan.components.len()).collect();
    order.sort_by_key(|&index| plan.upstream[index].len());
    for component in order.into_iter().map(|index| &plan.components[index]) {
        let _ = writeln!(text, "\n{} {}", if component.is_spout() { "spout" } else { "bolt" }, component.id());
        for line in class_names.get(component.id()).cloned().into_iter().chain(lines(component)) {
            let _ = writeln!(text, "  {line}");
        }
    }
    let guarantee = match plan.is_acking {
        true => "at least once, for the tuples that their spout replays",
        false => "at most once, since there are no ackers",
    };
    text + &format!("\nguarantee: {guarantee}\n")
}

fn lines(component: &Component) -> Vec<String> {
    let tasks = component.tasks().len();
    let named = |stream: &str| if stream == DEFAULT_STREAM { String::new() } else { format!(" on {stream}") };
    let inputs = component.inputs().iter().map(|input| {
        let how = match input.grouping() {
            Grouping::Shuffle | Grouping::LocalOrShuffle => "shuffled".into(),
            Grouping::None => "at random".into(),
            Grouping::Fields(fields) if !fields.is_empty() => format!("by ({})", fields.join(", ")),
            Grouping::PartialKey(fields) => format!("by the partial key ({})", fields.join(", ")),
            Grouping::Fields(_) | Grouping::Global => "all to the first task".into(),
            Grouping::All => "all to every task".into(),
            Grouping::Direct => "as the sender directs".into(),
            Grouping::Custom(_) => "by a custom grouping".to_owned(),
        };
        format!("take from {}{}, {how}", input.stream().component(), named(input.stream().id()))
    });
    let outputs = component.streams().iter().map(|it| format!("emit ({}){}", it.fields().join(", "), named(it.id())));
    let mut lines = vec![format!("{tasks} task{}", if tasks == 1 { "" } else { "s" })];
    lines.extend(inputs.chain(outputs).chain(component.tick.map(|tick| format!("tick every {tick:?}"))));
    lines.extend(component.is_stateful.then(|| "state: checkpointed".into()));
    lines
}
