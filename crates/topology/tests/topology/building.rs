//! What is refused when a topology is built, task ids, and settings.

use crate::support::*;

struct Declaring(fn(&mut Declarer));

impl Bolt for Declaring {
    fn declare(&self, declarer: &mut Declarer) {
        (self.0)(declarer);
    }

    fn execute(&mut self, _: Tuple, _: &mut Collector) -> Result {
        Ok(())
    }
}

#[test]
fn a_wrong_graph_is_refused_with_the_components_name() {
    type Case = (fn(&mut TopologyBuilder), &'static str);
    let cases: [Case; 14] = [
        (|b| _ = b.basic_bolt("in", || Pass), r#"two components are named "in""#),
        (
            |b| _ = b.basic_bolt("b", || Pass).shuffle_grouping("inn"),
            r#"bolt "b": it subscribes to "inn", which is not"#,
        ),
        (|b| _ = b.basic_bolt("b", || Pass).all_grouping(("in", "s")), r#"bolt "b": it subscribes to the stream "s""#),
        (|b| _ = b.basic_bolt("b", || Pass).fields_grouping("in", ["y"]), r#"bolt "b": it groups by the field "y""#),
        (|b| _ = b.basic_bolt("b", || Pass).partial_key_grouping("in", ["y"]), r#"it groups by the field "y""#),
        (|b| _ = b.basic_bolt("__b", || Pass), r#"a component cannot be named "__b""#),
        (|b| _ = b.basic_bolt("b", || Pass).parallelism(0), r#"bolt "b": the parallelism must be at least 1"#),
        (|b| _ = b.basic_bolt("b", || Pass).tasks(0), r#"bolt "b": topology.tasks must be a whole number from 1"#),
        (|b| _ = b.basic_bolt("b", || Pass).tasks(usize::MAX), "over the limit of 1024"),
        (|b| _ = b.basic_bolt("b", || Pass).tick_every(Default::default()), "topology.tick.tuple.freq.secs must be"),
        (|b| _ = b.basic_bolt("b", || Pass).set("topology.debug", "yes"), r#"must be true or false, not "yes""#),
        (|b| _ = b.bolt("b", || Declaring(|d| _ = d.stream("__s", ["x"]))), r#"a stream cannot be named "__s""#),
        (|b| _ = b.bolt("b", || Declaring(|d| _ = d.fields(["x"]).fields(["y"]))), "is declared twice"),
        (|b| _ = b.bolt("b", || Declaring(|d| _ = d.fields(["x", "x"]))), r#"has two fields named "x""#),
    ];
    for (add, expected) in cases {
        let mut builder = builder();
        add(&mut builder);
        let message = builder.build("test", Config::new()).err().expect(expected).message;
        assert!(message.contains(expected), "{message}");
    }
    for name in ["", "a/b", "a.b", "a:b", "a\\b"] {
        assert!(builder().build(name, Config::new()).err().unwrap().message.contains("cannot be named"));
    }
    assert!(TopologyBuilder::new().build("test", Config::new()).err().unwrap().message.contains("has no spout"));
}

fn tasks(config: Config) -> Vec<(String, std::ops::Range<TaskId>)> {
    let mut builder = builder();
    builder.basic_bolt("split", || Pass).parallelism(2).tasks(4);
    builder.basic_bolt("Upper", || Pass).parallelism(3);
    let topology = builder.build("test", config).unwrap();
    topology.components().iter().map(|component| (component.id().into(), component.tasks())).collect()
}

#[test]
fn task_ids_run_over_the_sorted_components_and_the_ackers() {
    let expect = |[upper, spout, split]: [std::ops::Range<TaskId>; 3]| {
        [("Upper".to_owned(), upper), ("in".to_owned(), spout), ("split".to_owned(), split)]
    };
    assert_eq!(tasks(Config::new()), expect([1..4, 5..6, 6..10]));
    assert_eq!(tasks(Config::new().with("topology.acker.executors", 0)), expect([1..4, 4..5, 5..9]));
    assert_eq!(tasks(Config::new().with("topology.max.task.parallelism", 2)), expect([1..3, 4..5, 5..7]));
}

#[test]
fn later_settings_win_and_unknown_keys_are_passed_on() {
    let mut builder = builder();
    builder.bolt("b", || Declaring(|d| _ = d.set("declared", 2).set("built", 2))).set("built", 3);
    let config = Config::from_iter([("own", 1), ("declared", 1), ("built", 1)]).with("topology.worker.childopts", "-X");
    let topology = builder.build("test", config).unwrap();
    let config = topology.components()[0].config();
    let numbers = ["own", "declared", "built", "topology.message.timeout.secs"].map(|key| config.get(key).unwrap());
    assert_eq!(numbers, [1, 2, 3, 30]);
    assert_eq!(config.get("topology.name").unwrap(), "test");
    assert_eq!(topology.config().get("built").unwrap(), 1);
    assert!(!format!("{config:?}").contains("-X"), "values may be passwords");
}

#[test]
fn a_job_is_bounded_only_if_every_spout_says_so() {
    let graph = builder().build("test", Config::new()).unwrap().into_graph().unwrap();
    assert_eq!((graph.is_bounded(), graph.guarantee()), (false, downpour_engine::Guarantee::AtLeastOnce));
}
