# What the clean sentences of auto.yaml give without any weak label.
mode: table
data:
  - {input: "conll03-kb:dev", dev: none}
  - {input: "twitter:dev", dev: none}
  - {input: "wikigold:dev", dev: none}
  - {input: "webpage:dev", dev: none}
  - {input: "bc5cdr:dev", dev: none}
algorithms: {name: simple, set: {layers: 0, decoder: crf, steps: 100}}
