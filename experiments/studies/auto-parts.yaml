# What each part of auto adds, on the validation sentences after the clean ones.
mode: table
data: {input: wikigold, test: "wikigold:holdout"}
set: {device: cpu, outside_bias: 0, mend_labels: false}
algorithms:
  - {name: auto, label: softmax voters, set: {layers: 0, dev_use: none, decoder: softmax, gamma: 5}}
  - {name: auto, label: with the CRF, set: {layers: 0, dev_use: none, gamma: 5}}
  - {name: auto, label: with a lower gamma, set: {layers: 0, dev_use: none}}
  - {name: auto, label: with the clean sentences, set: {layers: 0, dev_use: tuned}}
  - {name: auto, label: with the student, set: {dev_use: tuned}}
  - {name: auto, label: with the corrections, set: {dev_use: tuned, outside_bias: auto, mend_labels: true}}
  - {name: auto, set: {outside_bias: auto, mend_labels: true}}
