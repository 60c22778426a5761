//! Runs a [`crate::call::Call`] beside a Timely thread.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::mpsc::channel;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::operate::FrontierInterest;

use super::Packet;
use super::dataflow::{Edge, Local};
use super::erased::Kind;
use crate::operator::Effects;

/// The channels need no bound of their own: what is in them holds its epoch open, and the sources wait for that.
pub fn call(input: Edge<'_>, node: usize, local: Rc<Local>) -> Edge<'_> {
    let scope = input.scope();
    let mut builder = OperatorBuilder::new("call".into(), scope);
    let mut input = builder.new_input(input, Pipeline);
    builder.set_notify_for(0, FrontierInterest::Never);
    let (mut output, edge) = builder.new_output();
    let activator = scope.worker().sync_activator_for(builder.operator_info().address.to_vec());
    let ((requests, inbox), (outbox, answers)) = (channel::<Packet>(), channel());
    let thread = local.thread;
    let (alive, dropped) = channel();
    local.worker.calls.lock().push(dropped);
    local.worker.spawn("call", move |worker| {
        let _alive = alive;
        let Kind::Call(build) = &worker.nodes[node].kind else { unreachable!("the node is a call") };
        let answer = |effects| {
            let _ = outbox.send(effects);
            let _ = activator.activate();
        };
        let mut logic = build(thread);
        let outcome = logic.open(&worker.metrics.voice(node)).and_then(|()| {
            answer(Effects::default());
            inbox.iter().take_while(|_| !worker.is_exiting()).try_for_each(|packet| {
                let mut effects = Effects::default();
                let lane = thread.index - thread.worker_first;
                worker.metrics.timed(node, lane, || logic.call(packet, &mut effects)).map(|()| answer(effects))
            })
        });
        outcome.map_err(|error| error.within(&worker.nodes[node].name))
    });
    builder.build(move |capabilities| {
        // The first answer is to `open`.
        let mut waiting: VecDeque<_> = capabilities.into_iter().map(|capability| (capability, 0)).collect();
        move |_| {
            input.for_each(|capability, packets| {
                let epoch = *capability.stamp().expect_singleton();
                for packet in packets.drain(..) {
                    waiting.push_back((capability.delayed(&epoch, 0), packet.rows()));
                    let _ = requests.send(packet);
                }
            });
            for answer in answers.try_iter() {
                let (capability, rows) = waiting.pop_front().expect("each answer has its request");
                let mut packets = local.run(node, *capability.time(), rows, |effects| *effects = answer);
                if !packets.is_empty() {
                    output.activate().give(&capability, &mut packets);
                }
            }
        }
    });
    edge
}
