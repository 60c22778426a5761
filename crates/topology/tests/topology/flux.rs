//! Flux files: their keys, includes, substitution, classes and errors.

use std::sync::Arc;

use downpour_topology::flux::{self, Loaded, Options};
use downpour_topology::*;
use parking_lot::Mutex;
use serde_json::json;

const SPOUT: &str = "spouts:\n  - {id: s, className: org.apache.storm.testing.TestWordSpout}\n";
const LOG: &str = "org.apache.storm.flux.wrappers.bolts.LogInfoBolt";

/// Loads the first file. `FOLDER` in a file stands for their folder, which messages are shown without.
fn load_files(files: &[(&str, &str)], options: &Options) -> (Result<Loaded, String>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display().to_string();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text.replace("FOLDER", &path).replace("LOG", LOG)).unwrap();
    }
    let (plain, mut warnings) = (|text: &str| text.replace(&format!("{path}/"), ""), Vec::new());
    let loaded = flux::load(&folder.path().join(files[0].0), options, &mut |warning| warnings.push(plain(warning)));
    (loaded.map_err(|error| plain(&format!("{error}\n{}", error.hint.clone().unwrap_or_default()))), warnings)
}

#[track_caller]
fn load(text: &str, options: &Options) -> Loaded {
    load_files(&[("t.yaml", text)], options).0.unwrap()
}

fn component<'a>(loaded: &'a Loaded, id: &str) -> &'a Component {
    loaded.topology.components().iter().find(|component| component.id() == id).unwrap()
}

#[test]
fn components_have_their_tasks_and_settings_and_a_bolt_without_input_is_left_out() {
    let text = "name: words
config: {topology.workers: 2, own: {a: [1]}, topology.max.spout.pending: 5}
spouts:
  - {id: s, className: backtype.storm.testing.TestWordSpout, parallelism: '3', cpuLoad: 20, onHeapMemoryLoad: 64}
bolts:
  - {id: b, className: LOG, parallelism: 2, numTasks: 4, offHeapMemoryLoad: 1.5, config: {own: 7}}
  - {id: idle, className: com.example.Anything}
streams:
  - {name: just a label, from: s, to: b, grouping: {type: SHUFFLE}}
components:
";
    let (loaded, warnings) = load_files(&[("t.yaml", text)], &Options::default());
    let loaded = loaded.unwrap();
    let (spout, bolt) = (component(&loaded, "s"), component(&loaded, "b"));
    assert_eq!((loaded.topology.name(), loaded.topology.components().len()), ("words", 2));
    assert_eq!((spout.tasks().len(), spout.config().get("own")), (3, Some(&json!({"a": [1]}))));
    assert_eq!((bolt.tasks().len(), bolt.config().get("own")), (4, Some(&json!(7))));
    assert_eq!(warnings, ["t.yaml:7: no stream leads to \"idle\", so it is left out"]);
}

#[test]
fn the_file_asks_for_workers_and_a_rebalance_changes_the_parallelism_but_not_a_set_number_of_tasks() {
    let text = format!(
        "config: {{topology.workers: 3}}\n{SPOUT}bolts: [{{id: b, className: LOG, numTasks: 4}}]
streams: [{{from: s, to: b, grouping: {{type: SHUFFLE}}}}]"
    );
    let with = |hints: &[(&str, usize)]| {
        let parallelism = hints.iter().map(|&(id, hint)| (id.to_owned(), hint)).collect();
        load_files(&[("t.yaml", &text)], &Options { parallelism, ..Options::default() })
    };
    let (loaded, warnings) = with(&[("s", 5), ("b", 2)]);
    let loaded = loaded.unwrap();
    // As in Storm, there is an acker for each worker, with an id before these.
    assert_eq!((component(&loaded, "b").tasks(), component(&loaded, "s").tasks()), (4..8, 8..13));
    assert_eq!(warnings, ["t.yaml: \"b\" keeps the 4 tasks that the file sets or allows"]);
    assert_eq!(loaded.topology.into_graph().unwrap().preferred_workers(), Some(3));
    assert_eq!(
        with(&[("z", 2)]).0.err().unwrap(),
        "t.yaml: there is no component \"z\"\nthe components are [\"s\", \"b\"]"
    );
}

#[test]
fn a_registered_worker_hook_runs() {
    struct Greet(String, Arc<Mutex<String>>);

    impl WorkerHook for Greet {
        fn start(&mut self, worker: &WorkerContext) -> Result {
            *self.1.lock() = format!("{} {}", self.0, worker.config().get("topology.name").unwrap());
            Ok(())
        }
    }

    let (mut options, said) = (Options::default(), Arc::<Mutex<String>>::default());
    let shared = Arc::clone(&said);
    options.classes.worker_hook("com.example.Hook", move |it| Ok(Greet(it.arguments().get(0)?, shared.clone())));
    let text = format!("{SPOUT}workerHooks: [{{id: h, className: com.example.Hook, constructorArgs: [hello]}}]");
    Local::new(load(&text, &options).topology).unwrap();
    assert_eq!(*said.lock(), "hello \"t\"");
}

struct Last(TaskId);

impl CustomGrouping for Last {
    fn prepare(&mut self, _: &Context, _: &Stream, targets: std::ops::Range<TaskId>) {
        self.0 = targets.end - 1;
    }

    fn choose_tasks(&mut self, _: TaskId, _: &[Value]) -> Vec<TaskId> {
        vec![self.0]
    }
}

#[test]
fn every_grouping_and_the_shell_wrappers_streams_show_in_the_plan() {
    let mut text = "components: [{id: key, className: org.apache.storm.tuple.Fields, constructorArgs: [[y]]}]
spouts:
  - id: s
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, --password=secret]]
    configMethods:
      - {name: setDefaultStream, args: [[n, y]]}
      - {name: setNamedStream, args: [side, [z]]}
      - {name: addComponentConfig, args: [own, [1]]}
"
    .to_owned();
    let groupings = [
        ("SHUFFLE", "s, shuffled"),
        ("LOCAL_OR_SHUFFLE", "s, shuffled"),
        ("FIELDS, args: [y, n]", "s, by (y, n)"),
        ("ALL, streamId: side", "s on side, all to every task"),
        ("GLOBAL", "s, all to the first task"),
        ("DIRECT", "s, as the sender directs"),
        ("NONE", "s, at random"),
        ("CUSTOM, customClass: {className: com.example.Last}", "s, by a custom grouping"),
        (
            "CUSTOM, customClass: {className: org.apache.storm.grouping.PartialKeyGrouping, constructorArgs: [ref: key]}",
            "s, by the partial key (y)",
        ),
    ];
    text += "bolts:\n";
    text.extend((0..groupings.len()).map(|index| format!("  - {{id: b{index}, className: LOG}}\n")));
    text += "streams:\n";
    let stream = |(index, (grouping, _))| format!("  - {{from: s, to: b{index}, grouping: {{type: {grouping}}}}}\n");
    text.extend(groupings.into_iter().enumerate().map(stream));
    let mut options = Options::default();
    options.classes.grouping("com.example.Last", |_| Ok(Grouping::Custom(Arc::new(|| Box::new(Last(0))))));
    let loaded = load(&text, &options);
    for (index, (_, words)) in groupings.into_iter().enumerate() {
        let expected = format!("bolt b{index}\n  {LOG}\n  1 task\n  take from {words}\n");
        assert!(loaded.plan.contains(&expected), "{}", loaded.plan);
    }
    assert!(loaded.plan.starts_with("job t\n\nspout s\n") && !loaded.plan.contains("secret"), "{}", loaded.plan);
    assert!(loaded.plan.contains("  emit (n, y)\n  emit (z) on side\n"), "{}", loaded.plan);
    assert_eq!(component(&loaded, "s").config().get("own"), Some(&json!([1])));
}

#[test]
fn includes_are_merged_in_order_and_one_level_deep() {
    let main = format!(
        "name: main\nconfig: {{a: main, b: main}}\n{SPOUT}bolts: [{{id: kept, className: LOG}}, {{id: replaced, className: LOG}}]
includes:
  - {{file: /one.yaml, resource: true}}
  - {{file: FOLDER/two.yaml, override: true}}"
    );
    let one = "name: one\nconfig: {a: one, c: one}\nincludes: [{file: absent.yaml}]
bolts: [{id: kept, className: LOG, parallelism: 2}]\nstreams: [{from: s, to: kept, grouping: {type: ALL}}]";
    let two = "name: ${name}\nconfig: {b: two}\nbolts: [{id: replaced, className: LOG, parallelism: 3}]
streams: [{from: s, to: replaced, grouping: {type: ALL}}]";
    let mut options = Options::default();
    options.variables.values.insert("name".into(), "two".into());
    let (loaded, warnings) = load_files(&[("t.yaml", &main), ("one.yaml", one), ("two.yaml", two)], &options);
    let loaded = loaded.unwrap();
    let settings = ["a", "b", "c"].map(|key| loaded.topology.config().get(key).unwrap().as_str().unwrap());
    assert_eq!((loaded.topology.name(), settings), ("two", ["main", "two", "one"]));
    assert_eq!(["kept", "replaced"].map(|id| component(&loaded, id).tasks().len()), [1, 3]);
    assert_eq!(warnings, ["one.yaml:3: an included file's includes are not read"]);

    let broken = load_files(&[("t.yaml", &main), ("one.yaml", one), ("two.yaml", "\n\nboltz: []")], &options);
    assert!(broken.0.err().unwrap().starts_with("two.yaml:3: "));
}

#[test]
fn substitution_is_textual_and_takes_properties_lists_and_the_environment() {
    let mut options = Options::default();
    options.variables.add_properties(
        "# a comment\n! another\ncount = 3\nlist: [\"a\", \"b,c\"]\nwith\\ blank  \\u5f20\\\n   three\\\\\nnested=${count}\n",
    );
    let text = format!(
        "# ${{comment}}\nconfig:\n  n: ${{count}}\n  two: '${{count}}-${{list[1]}}'\n  list: ${{list}}\n  \
         odd: '${{with blank}} ${{nested}}'\n  home: '${{ENV-CARGO_PKG_NAME}}'\n  unknown: '${{cuont}}'\n{SPOUT}"
    );
    let (_, warnings) = load_files(&[("t.yaml", &text)], &options);
    assert_eq!(warnings.len(), 2);
    assert!(
        warnings[0].starts_with("t.yaml:7: ${ENV-CARGO_PKG_NAME} has no value")
            && warnings[0].ends_with("--env-filter")
    );
    assert!(warnings[1].ends_with("did you mean \"count\"?"), "{warnings:?}");
    options.variables.reads_environment = true;
    let loaded = load(&text, &options);
    let values = ["n", "two", "list", "odd", "home", "unknown"].map(|key| loaded.topology.config().get(key).unwrap());
    assert_eq!(json!(values), json!([3, "3-b,c", ["a", "b,c"], "张three\\ ${count}", "downpour-topology", "${cuont}"]));
}

#[test]
fn a_variables_value_does_not_show_in_an_error_or_add_lines() {
    let mut options = Options::default();
    options.variables.values = [("password".into(), "hunter2".into()), ("lines".into(), "a\nname: b".into())].into();
    let error = |text| load_files(&[("t.yaml", text)], &options).0.err().unwrap();
    let kafka = "spouts: [{id: s, className: downpour.ConnectorSpout, constructorArgs: [FileInput, {path: a, follow: '${password}'}]}]";
    for text in ["spouts: [{id: s, parallelism: '${password}'}]", "spouts: ${password}", kafka] {
        assert!(!error(text).contains("hunter2"), "{}", error(text));
    }
    assert!(error("\nname: ${lines}").starts_with("t.yaml:2: the value of ${lines} has a line break"));
}

struct Nothing;

impl BasicBolt for Nothing {
    fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result {
        Ok(())
    }
}

#[test]
fn registered_classes_read_arguments_references_properties_and_methods() {
    let text = format!(
        "components:
  - {{id: one, className: com.example.Helper, factory: of, factoryArgs: [1]}}
  - {{id: two, className: com.example.Helper, constructorArgs: [ref: one]}}
  - {{id: spare, className: com.example.Spare}}
{SPOUT}bolts:
  - id: b
    className: com.example.Bolt
    constructorArgs: [1234, [a, b], reflist: [one, two]]
    properties: [{{name: limit, value: 5}}, {{name: helper, ref: two}}]
    configMethods: [{{name: add, args: [x]}}, {{name: add, args: [y]}}, {{name: enable}}]
streams: [{{from: s, to: b, grouping: {{type: ALL}}}}]"
    );
    let (seen, mut options) = (Arc::new(Mutex::new(json!(null))), Options::default());
    let record = Arc::clone(&seen);
    options.classes.bolt("com.example.Bolt", move |object, builder, id| {
        let (arguments, helper) = (object.arguments(), object.calls("setHelper").next().unwrap().object(0)?);
        let inner = helper.arguments().object(0)?;
        *record.lock() = json!([
            (arguments.get::<String>(0)?, arguments.get::<Vec<String>>(1)?, arguments.get::<Option<u8>>(3)?),
            (arguments.objects(2)?.len(), object.property::<u8>("limit")?, object.calls("enable").count()),
            object.calls("add").map(|call| call.get::<String>(0)).collect::<Result<Vec<_>, _>>()?,
            (inner.class_name(), inner.factory(), inner.arguments().get::<u8>(0)?),
        ]);
        Ok(builder.basic_bolt(id, || Nothing))
    });
    let (loaded, warnings) = load_files(&[("t.yaml", &text)], &options);
    assert_eq!(loaded.unwrap().topology.components().len(), 2);
    assert_eq!(
        *seen.lock(),
        json!([["1234", ["a", "b"], null], [2, 5, 1], ["x", "y"], ["com.example.Helper", "of", 1]])
    );
    assert_eq!(warnings, ["t.yaml:4: the component \"spare\", a com.example.Spare, has no effect"]);
}

#[test]
fn a_topology_source_is_a_registered_function() {
    let mut options = Options::default();
    options.classes.topology("com.example.Source", |object, config| {
        let (mut builder, id) =
            (TopologyBuilder::new(), format!("{} {}", object.factory().unwrap(), config.get("a").unwrap()));
        builder.shell_spout(&id, shell::Shell::new(["true"]));
        Ok(builder)
    });
    let text = "config: {a: 1}\ntopologySource: {className: com.example.Source, methodName: build}\n";
    assert_eq!(load(text, &options).topology.components()[0].id(), "build 1");
    let both = load_files(&[("t.yaml", &format!("{text}{SPOUT}"))], &options).0.err().unwrap();
    assert!(both.starts_with("t.yaml:2: a file with a topologySource cannot have spouts"), "{both}");
}

#[test]
fn storms_testing_components_count_words() {
    let text = format!(
        "{SPOUT}bolts: [{{id: count, className: org.apache.storm.testing.TestWordCounter}}]
streams: [{{from: s, to: count, grouping: {{type: FIELDS, args: [word]}}}}]"
    );
    let mut local = Local::new(load(&text, &Options::default()).topology).unwrap();
    local.advance(std::time::Duration::from_millis(950));
    let (words, counts) = (local.emitted("s"), local.emitted("count"));
    let last = words.iter().filter(|word| **word == words[9]).count();
    assert_eq!((words.len(), &counts[9]), (10, &values![&words[9][0], last]));
}

#[test]
fn mistakes_are_reported_with_their_line() {
    let bolt = |rest: &str| {
        format!("{SPOUT}streams: [{{from: s, to: b, grouping: {{type: ALL}}}}]\nbolts:\n  - id: b\n    {rest}")
    };
    let stream = |rest: &str| format!("{SPOUT}bolts: [{{id: b, className: LOG}}]\nstreams:\n  - {rest}");
    let shell = "className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt\n    ";
    let cases: &[(String, &[&str])] = &[
        (
            bolt("className: com.example.Mine"),
            &["6: no bolt is known as com.example.Mine", "Rust", "FluxShellBolt", "ConnectorBolt"],
        ),
        (
            bolt("className: storm.flux.LogInfoBolt"),
            &["6: ", "did you mean org.apache.storm.flux.wrappers.bolts.LogInfoBolt?"],
        ),
        (bolt("parallelism: 2"), &["5: className is missing"]),
        (bolt("className: LOG\n    paralelism: 2"), &["7: ", "paralelism"]),
        (bolt("className: LOG\n    parallelism: many"), &["7: "]),
        (bolt("className: LOG\n    parallelism: 0"), &["5: bolt \"b\": the parallelism must be at least 1"]),
        (bolt("className: LOG\n    constructorArgs: [1]"), &["7: argument 1 of the constructor of", "is one too many"]),
        (
            bolt("className: LOG\n    constructorArgs: [ref: later]"),
            &["7: no component \"later\" is defined before this"],
        ),
        (bolt("className: LOG\n  - {id: b, className: LOG}"), &["7: the id \"b\" is used twice"]),
        (bolt(shell), &["6: argument 1 of the constructor", "is missing"]),
        (
            bolt(&format!("{shell}constructorArgs: [[a]]\n    configMethods: [{{name: setEnvv}}]")),
            &["8: the method setEnvv of"],
        ),
        (
            bolt("className: downpour.ConnectorBolt\n    constructorArgs: [ConsoleOutput]"),
            &["6: bolt \"b\": it has no fields"],
        ),
        (
            bolt(
                "className: downpour.ConnectorBolt\n    constructorArgs: [FileOutput, {path: a, pth: b}]\n    properties: [{name: fields, value: [word]}]",
            ),
            &["6: bolt \"b\": FileOutput has no property \"pth\""],
        ),
        (
            bolt(
                "className: downpour.ConnectorBolt\n    constructorArgs: [ConsoleOutput]\n    properties: [{name: fields, value: [n WORD]}]",
            ),
            &["8: ", "gives \"n\" the unknown type WORD"],
        ),
        (
            stream("{from: t, to: b, grouping: {type: ALL}}"),
            &["5: bolt \"b\": it subscribes to \"t\", which is not a component"],
        ),
        (stream("{from: s, to: c, grouping: {type: ALL}}"), &["5: this stream leads to \"c\", which is not a bolt"]),
        (stream("{from: s, to: s, grouping: {type: ALL}}"), &["5: this stream leads to \"s\", which is a spout"]),
        (stream("{from: s, to: b, grouping: {type: FIELDS, args: [wrod]}}"), &["5: ", "the field \"wrod\""]),
        (stream("{from: s, to: b, grouping: {type: FIELDS}}"), &["5: this grouping needs its fields"]),
        (stream("{from: s, to: b, grouping: {type: PARTIAL_KEY}}"), &["5: ", "LOCAL_OR_SHUFFLE"]),
        (stream("{from: s, to: b, grouping: {type: ALL, streamId: side}}"), &["5: ", "the stream \"side\""]),
        (
            format!("{SPOUT}workerHooks: [{{id: h, className: com.example.Hook}}]"),
            &["3: no worker hook is known as com.example.Hook", "flux::Classes::worker_hook"],
        ),
        (format!("{SPOUT}includes: [{{file: absent.yaml}}]"), &["3: cannot read absent.yaml"]),
        (
            "components:\n  - {id: a, className: A, constructorArgs: [ref: b]}\n  - {id: b, className: B}".into(),
            &["2: no component \"b\""],
        ),
        ("name: a\nspouts: [\n".into(), &[""]),
        (format!("config: {{a: {}}}", "[".repeat(100_000)), &["1: "]),
    ];
    for (text, expected) in cases {
        let error = load_files(&[("t.yaml", text)], &Options::default()).0.err().unwrap();
        assert!(error.starts_with(&format!("t.yaml:{}", expected[0])), "{error}\nfor\n{text:.500}");
        assert!(expected.iter().all(|part| error.contains(part)), "{error}");
    }
}
