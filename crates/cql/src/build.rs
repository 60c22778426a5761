//! Turns a plan into the engine's graph.

use std::sync::Arc;

use downpour_engine::{Context, Graph, Stream};
use downpour_formats::{Column, Zone};

use crate::data::{Batch, Tally};
use crate::describe;
use crate::operators::Setting;
use crate::operators::batch_join::{Pair, Scatter};
use crate::operators::combiner::Combiner;
use crate::operators::finish::{FinishSteps, finish_groups, finish_steps, send_step};
use crate::operators::gather::Gather;
use crate::operators::hopping::Slide;
use crate::operators::input::{Intake, Records, Retime, without_deletions};
use crate::operators::layout::Layout;
use crate::operators::lookup::Ask;
use crate::operators::ordered::{Prepared, Sequencer, Ship};
use crate::operators::output::{Arrangement, Encode};
use crate::operators::panes::Merge;
use crate::operators::program::RunProgram;
use crate::operators::retained::Retained;
use crate::operators::stages::{Columns, Stages, columns_of, liveness, without_repeats};
use crate::plan::{BatchJoin, Input, Kind, Node, NodeId, PaneWindow, Panes, Plan, Purpose, Select, Stage};

type Streams = Vec<Stream<Batch>>;

/// What the nodes after a node ask of it.
#[derive(Clone, Default)]
struct Demand {
    columns: Columns,
    is_ordered: bool,
    is_placed: bool,
    /// Rows that delete their key from a table are wanted too.
    takes_deletions: bool,
}

/// Whether a node, on which `demand` is made, passes on or obeys the deletions of one of its inputs.
fn takes_deletions(kind: &Kind, demand: &Demand, side: usize) -> bool {
    match kind {
        Kind::Retime => demand.takes_deletions,
        Kind::Ordered(ordered) => ordered.sides[side].is_table,
        _ => false,
    }
}

/// What is worked out for a node from the demands on it.
enum Derived {
    Nothing,
    Stages(Vec<Stage>, Vec<Columns>),
    BatchJoin(Layout),
    Ordered(Arc<Prepared>),
}

fn arrangements(plan: &Plan, order: &[NodeId]) -> Vec<Arrangement> {
    let mut all = vec![Arrangement::default(); plan.nodes.len()];
    for &id in order {
        let node = &plan.nodes[id];
        all[id] = match &node.kind {
            Kind::Input(_) => Arrangement { as_read: true, ..Arrangement::default() },
            Kind::Ordered(ordered) => {
                Arrangement { as_read: false, is_interleaved: ordered.is_keyed, is_serial: !ordered.is_keyed }
            }
            Kind::Panes(_) | Kind::BatchJoin(_) => Arrangement::default(),
            _ => Arrangement {
                as_read: node.inputs.iter().all(|&input| all[input].as_read) && !matches!(node.kind, Kind::Retime),
                is_interleaved: node.inputs.len() > 1 || node.inputs.iter().any(|&input| all[input].is_interleaved),
                is_serial: matches!(node.inputs[..], [input] if all[input].is_serial),
            },
        };
    }
    all
}

/// Works back from the outputs, so that no column is decoded, sent or stored that nothing reads.
fn demands(plan: &Plan, order: &[NodeId], arrangements: &[Arrangement]) -> Vec<(Demand, Derived)> {
    let mut all: Vec<_> = plan.nodes.iter().map(|_| (Demand::default(), Derived::Nothing)).collect();
    for &id in order.iter().rev() {
        let (node, Demand { columns: needed, is_ordered, is_placed, .. }) = (&plan.nodes[id], all[id].0.clone());
        let inputs: Vec<&[Column]> = node.inputs.iter().map(|&input| &plan.nodes[input].columns[..]).collect();
        let (columns, is_ordered, derived): (Vec<Columns>, _, _) = match &node.kind {
            Kind::Input(_) | Kind::Union | Kind::Retime => (vec![needed; inputs.len()], is_ordered, Derived::Nothing),
            Kind::Output(_) => (vec![(0..node.columns.len()).collect()], false, Derived::Nothing),
            Kind::Stages(stages) => {
                let stages = without_repeats(stages);
                let live = liveness(&stages, needed);
                (vec![live[0].clone()], is_ordered, Derived::Stages(stages, live))
            }
            Kind::Program(_) => (vec![(0..inputs[0].len()).collect()], is_ordered, Derived::Nothing),
            Kind::Lookup(lookup) => {
                let passed = needed.range(..inputs[0].len()).copied().collect();
                (vec![&columns_of(&lookup.arguments) | &passed], is_ordered, Derived::Nothing)
            }
            Kind::Panes(panes) => (vec![columns_of(&panes.select.row_exprs())], false, Derived::Nothing),
            Kind::BatchJoin(join) => {
                let layout = Layout::of_columns(&inputs, &needed);
                let columns = [0, 1].map(|side| columns_of(layout.stored(side).chain(&join.keys[side])));
                (columns.into(), false, Derived::BatchJoin(layout))
            }
            Kind::Ordered(ordered) => {
                let prepared = Prepared::new((**ordered).clone(), &node.name, &inputs, &node.columns, &needed);
                let columns = (0..inputs.len()).map(|side| columns_of(prepared.shipped(side))).collect();
                (columns, true, Derived::Ordered(Arc::new(prepared)))
            }
        };
        all[id].1 = derived;
        for (side, (&input, columns)) in node.inputs.iter().zip(columns).enumerate() {
            all[input].0.takes_deletions |= takes_deletions(&node.kind, &all[id].0, side);
            all[input].0.columns.extend(columns);
            all[input].0.is_ordered |= is_ordered;
            all[input].0.is_placed |= is_ordered || is_placed || arrangements[id].is_interleaved;
        }
    }
    all
}

/// Takes the plan's sources and sinks.
pub fn build(plan: &mut Plan, job: &str) -> Graph {
    let (mut graph, order) = (Graph::new(job), plan.running_order());
    let arrangements = arrangements(plan, &order);
    let mut demands = demands(plan, &order, &arrangements);
    if plan.advances_when_idle {
        graph.advance_when_idle();
    }
    let mut streams: Vec<Streams> = vec![Vec::new(); plan.nodes.len()];
    for id in order {
        let (demand, derived) = std::mem::replace(&mut demands[id], (Demand::default(), Derived::Nothing));
        let stored = match &derived {
            Derived::BatchJoin(layout) => Some(layout),
            Derived::Ordered(prepared) => Some(&prepared.layout),
            _ => None,
        };
        let signature = describe::signature(plan, id, stored).map(|signature| match &derived {
            Derived::Ordered(prepared) if prepared.folds_sessions() => signature + "; one group a session",
            _ => signature,
        });
        let tally = Tally::new(&plan.nodes[id].owner, &plan.zone);
        let input = |(side, &input): (usize, &NodeId)| match &plan.nodes[input] {
            Node { kind: Kind::Input(Input { is_table: true, .. }), columns, .. }
                if !takes_deletions(&plan.nodes[id].kind, &demand, side) =>
            {
                let (tally, width) = (tally.clone(), columns.len());
                vec![graph.map(&format!("{}: skip deletions", plan.nodes[id].name), &streams[input], move |_| {
                    let mut tally = tally.clone();
                    move |batch, context: &mut Context<'_, Batch>| {
                        let batch = without_deletions(batch, width, &mut tally);
                        tally.send(batch, context);
                    }
                })]
            }
            _ => streams[input].clone(),
        };
        let inputs: Vec<Streams> = plan.nodes[id].inputs.iter().enumerate().map(input).collect();
        let node = &mut plan.nodes[id];
        let setting = Setting {
            tally,
            clock: node.clock,
            query: id as u32,
            is_ordered: demand.is_ordered,
            is_placed: demand.is_placed,
        };
        let mut builder = Builder { graph: &mut graph, name: &node.name, setting, signature };
        streams[id] =
            match (&mut node.kind, derived) {
                (Kind::Union, _) => inputs.concat(),
                (Kind::Input(input), _) => vec![builder.input(input, demand.columns, node.columns.len())],
                (Kind::Retime, _) => vec![builder.graph.operator("", None, &inputs[0], |_| Retime)],
                (Kind::Stages(_), Derived::Stages(stages, live)) => {
                    let stages = Stages { setting: builder.setting, stages, live };
                    vec![graph.map(&format!("{}: rows", node.name), &inputs[0], move |_| {
                        let mut stages = stages.clone();
                        move |batch, context: &mut Context<'_, Batch>| {
                            let batch = stages.run(batch);
                            stages.setting.tally.send(batch, context);
                        }
                    })]
                }
                (Kind::Program(program), _) => {
                    let (setting, mut program) = (builder.setting, (**program).clone());
                    program.conf.entry("topology.name").or_insert(job.into());
                    let name = format!("{}: run", node.name);
                    vec![graph.call(&name, &inputs[0], move |thread| {
                        RunProgram::new(setting.clone(), program.clone(), thread)
                    })]
                }
                (Kind::Lookup(lookup), _) => {
                    let (setting, lookup) = (builder.setting, lookup.clone());
                    let name = format!("{}: look up", node.name);
                    vec![graph.call(&name, &inputs[0], move |_| Ask::new(setting.clone(), lookup.clone()))]
                }
                (Kind::Panes(panes), _) => {
                    vec![builder.panes(Arc::new((**panes).clone()), plan.shows_empty_windows, &inputs[0])]
                }
                (Kind::BatchJoin(join), Derived::BatchJoin(layout)) => {
                    vec![builder.batch_join(Arc::new(join.clone()), layout, &inputs)]
                }
                (Kind::Ordered(_), Derived::Ordered(prepared)) => vec![builder.ordered(prepared, &inputs)],
                (Kind::Output(output), _) => {
                    let (encoder, tally, arrangement) =
                        (Arc::clone(&output.encoder), builder.setting.tally, arrangements[id]);
                    let sink = output.sink.take().expect("a plan is built once");
                    let has_one_writer = sink.replaces_rows();
                    let encoded = graph.map(&format!("{}: encode", node.name), &inputs[0], move |thread| {
                        let mut encode = Encode {
                            encoder: encoder(),
                            tally: tally.clone(),
                            arrangement,
                            thread: if has_one_writer { 0 } else { thread.worker_first },
                            row_bytes: 0,
                        };
                        move |batch: Batch, context: &mut Context<'_, _>| encode.run(&batch, context)
                    });
                    let encoded = graph.exchange(encoded);
                    let records = graph.operator("", None, &[encoded], |_| Gather::default());
                    graph.sink(&node.name, records, sink);
                    Vec::new()
                }
                _ => unreachable!("each kind of node has derived its own"),
            };
        show(&mut graph, &streams[id], &plan.nodes[id], &plan.zone);
    }
    graph
}

/// Lets the job's status page show a node's rows.
fn show(graph: &mut Graph, streams: &Streams, node: &Node, zone: &Zone) {
    // A union's streams are those of its inputs.
    for &stream in streams.iter().filter(|_| !matches!(node.kind, Kind::Union)) {
        let names = Vec::from_iter(node.columns.iter().map(|column| column.name.clone()));
        let tally = Tally::new(&node.owner, zone);
        graph.show(stream, move |batch, most| tally.sample(&names, batch, most));
    }
}

struct Builder<'a> {
    graph: &'a mut Graph,
    name: &'a str,
    setting: Setting,
    signature: Option<String>,
}

impl Builder<'_> {
    fn input(&mut self, input: &mut Input, mut wanted: Columns, width: usize) -> Stream<Batch> {
        wanted.extend(input.event.map(|(column, _)| column));
        let intake = Intake {
            tally: self.setting.tally.clone(),
            event: input.event.map(|(column, time)| (column, time.delay_ms)),
            is_table: input.is_table,
        };
        let (format, time) = (Arc::clone(&input.format), input.event.map(|(_, time)| time));
        let stream = match input.source.take().expect("a plan is built once") {
            downpour_connectors::Input::Bytes(source) => self.graph.source(self.name, source, time, move || {
                Records::new(intake.clone(), Arc::clone(&format), wanted.iter().copied().collect(), width)
            }),
            downpour_connectors::Input::Rows(source) => {
                self.graph.source(self.name, source, time, move || intake.clone())
            }
        };
        if input.is_table {
            self.graph.load_first(stream);
        }
        stream
    }

    fn panes(&mut self, plan: Arc<Panes>, shows_empty_windows: bool, input: &Streams) -> Stream<Batch> {
        let (name, select) = (self.name, Arc::new(plan.select.clone()));
        let (setting, shared) = (self.setting.clone(), Arc::clone(&plan));
        let combined = self.graph.operator(&format!("{name}: combine"), None, input, move |thread| {
            Combiner::new(setting.clone(), Arc::clone(&shared), thread)
        });
        let (groups, signature) = ([self.graph.exchange(combined)], self.signature.take());
        let (setting, shared) = (self.setting.clone(), Arc::clone(&plan));
        let candidates = match plan.window.clone() {
            PaneWindow::Hopping(hopping) => self.graph.operator(name, signature, &groups, move |_| {
                Slide::new(setting.clone(), Arc::clone(&shared), hopping.clone())
            }),
            PaneWindow::Unbounded if let Some(length) = plan.retain => {
                self.graph.operator(name, signature, &groups, move |_| {
                    Retained::new(setting.clone(), Arc::clone(&shared), length)
                })
            }
            _ => self.graph.operator(name, signature, &groups, move |_| {
                Merge::new(setting.clone(), Arc::clone(&shared), shows_empty_windows)
            }),
        };
        let (setting, name) = (self.setting.clone(), format!("{name}: finish"));
        if plan.purpose == Purpose::View {
            candidates
        } else if select.finish.needs_whole_step() {
            let routed = self.graph.map("", &[candidates], send_step);
            let steps = [self.graph.exchange(routed)];
            self.graph.operator(&name, None, &steps, move |_| FinishSteps {
                setting: setting.clone(),
                select: Arc::clone(&select),
                steps: Default::default(),
            })
        } else {
            self.finish(candidates, select, finish_groups)
        }
    }

    fn batch_join(&mut self, plan: Arc<BatchJoin>, layout: Layout, inputs: &[Streams]) -> Stream<Batch> {
        let sides = [0, 1].map(|side| {
            let (setting, plan, layout) = (self.setting.clone(), Arc::clone(&plan), layout.clone());
            let scattered =
                self.graph.operator(&format!("{}: send {}", self.name, side + 1), None, &inputs[side], move |thread| {
                    Scatter::new(setting.clone(), Arc::clone(&plan), side, &layout, thread)
                });
            self.graph.exchange(scattered)
        });
        let setting = self.setting.clone();
        self.graph.operator(self.name, self.signature.take(), &sides, move |_| {
            Pair::new(setting.clone(), Arc::clone(&plan), &layout)
        })
    }

    fn ordered(&mut self, query: Arc<Prepared>, inputs: &[Streams]) -> Stream<Batch> {
        let sides = inputs.iter().enumerate().map(|(side, input)| {
            let (setting, query) = (self.setting.clone(), Arc::clone(&query));
            let shipped =
                self.graph.operator(&format!("{}: send {}", self.name, side + 1), None, input, move |thread| {
                    Ship::new(setting.clone(), Arc::clone(&query), side, thread)
                });
            self.graph.exchange(shipped)
        });
        let (sides, setting, is_keyed) = (sides.collect::<Vec<_>>(), self.setting.clone(), query.plan.is_keyed);
        let select = query.plan.select.clone();
        let is_emitted = matches!(query.plan.purpose, Purpose::Emit(_));
        let mut rows = self.graph.operator(self.name, self.signature.take(), &sides, move |_| {
            Sequencer::new(setting.clone(), Arc::clone(&query))
        });
        if !is_keyed {
            rows = self.graph.pass_on(rows);
        }
        let Some(select) = select else { return rows };
        let finish = if is_emitted && !select.finish.needs_whole_step() { finish_groups } else { finish_steps };
        self.finish(rows, Arc::new(select), finish)
    }

    fn finish(
        &mut self,
        candidates: Stream<Batch>,
        select: Arc<Select>,
        finish: fn(&Select, Batch, &mut Setting) -> Batch,
    ) -> Stream<Batch> {
        let setting = self.setting.clone();
        self.graph.map(&format!("{}: finish", self.name), &[candidates], move |_| {
            let (mut setting, select) = (setting.clone(), Arc::clone(&select));
            move |candidates, context: &mut Context<'_, Batch>| {
                let batch = finish(&select, candidates, &mut setting);
                setting.tally.send(batch, context);
            }
        })
    }
}
