# CuPUL's Table 5, beside the rows of cupul.yaml. Each trial's stage_f1 is Figure 4, on the later validation sentences.
mode: table
data: {input: wikigold, dev: "wikigold:holdout"}
set: {preset: wikigold}
algorithms:
  - {name: cupul, label: cupul's voters, set: {ensemble: true}}
  - {name: cupul, label: cupul without Conf-MPU, set: {risk: plain}}
  - {name: cupul, label: cupul on ensembled labels, set: {risk: soft-labels}}
