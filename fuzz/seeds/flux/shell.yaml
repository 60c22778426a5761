spouts:
  - id: s
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[cat], [word]]
    configMethods: [{name: setNamedStream, args: [other, [a, b]]}, {name: addComponentConfig, args: [k, 1]}]
bolts:
  - {id: c, className: org.apache.storm.testing.TestWordCounter}
streams:
  - {from: s, to: c, grouping: {type: SHUFFLE}}
