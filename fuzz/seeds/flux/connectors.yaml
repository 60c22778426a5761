name: ${name}
config: {topology.max.spout.pending: 5, topology.message.timeout.secs: 30, topology.max.task.parallelism: 9}
components:
  - {id: f, className: org.apache.storm.tuple.Fields, constructorArgs: [[word]]}
spouts:
  - {id: in, className: downpour.ConnectorSpout, constructorArgs: [FileInput, {path: "${list[0]}"}]}
  - {id: w, className: backtype.storm.testing.TestWordSpout, parallelism: 2, numTasks: 3}
bolts:
  - id: out
    className: downpour.ConnectorBolt
    constructorArgs: [ConsoleOutput]
    properties: [{name: fields, value: [word STRING]}]
  - {id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt, config: {topology.tick.tuple.freq.secs: 1}}
streams:
  - {from: in, to: log, grouping: &all {type: ALL, streamId: default}}
  - {from: w, to: out, grouping: {type: FIELDS, args: [word]}}
  - from: w
    to: log
    grouping: {type: CUSTOM, customClass: {className: org.apache.storm.grouping.PartialKeyGrouping, constructorArgs: [{ref: f}]}}
