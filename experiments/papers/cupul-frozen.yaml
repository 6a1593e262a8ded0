# CuPUL's Tables 2 and 5 on a frozen encoder, with weaktag's settings. As in the paper, no bias is estimated.
mode: table
data: [conll03-kb, twitter, wikigold, webpage, bc5cdr]
set: {layers: 0, outside_bias: 0}
algorithms:
  - {name: cupul, label: cupul's voters, set: {ensemble: true}}  # First, since the others then reuse its voters.
  - cupul
  - {name: cupul, label: cupul without curricula, set: {curricula: 1}}
  - {name: cupul, label: cupul without Conf-MPU, set: {risk: plain}}
  - {name: cupul, label: cupul on ensembled labels, set: {risk: soft-labels}}
  - {name: simple, label: early-stopped, set: {steps: 150}}
