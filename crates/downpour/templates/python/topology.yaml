# Counts the words of sentences.txt. To read Kafka or a socket instead, name another connector.
name: "{{name}}"

spouts:
  - id: sentences
    className: downpour.ConnectorSpout
    constructorArgs: [FileInput, {path: sentences.txt}]

bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, bolts.py, Split], [word]]
    parallelism: 2

  - id: count
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, bolts.py, Count], [word, count]]
    parallelism: 2

  - id: print
    className: downpour.ConnectorBolt
    constructorArgs: [ConsoleOutput]
    properties:
      - {name: fields, value: [word STRING, count LONG]}

streams:
  - {from: sentences, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: print, grouping: {type: GLOBAL}}
