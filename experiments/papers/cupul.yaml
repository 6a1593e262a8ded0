# CuPUL's Tables 2 and 6, fully fine-tuned with the paper's settings. A seed of one cell takes a core one to three hours.
# weaktag cannot download the training files of OntoNotes and QTL. With one of your own, add a line such as
#   - {label: qtl, input: qtl/train.txt, tag_column: 3, dev: "qtl:dev", test: "qtl:test", set: {preset: qtl}}
mode: table
data:
  - {input: conll03-kb, set: {preset: conll03-kb}}
  - {input: twitter, set: {preset: twitter}}
  - {input: wikigold, dev: "wikigold:holdout", set: {preset: wikigold}}  # Its stages are scored there, for Figure 4.
  - {input: webpage, set: {preset: webpage}}
  - {input: bc5cdr, set: {preset: bc5cdr}}
set: {layers: all}
algorithms:
  - cupul
  - {name: cupul, label: cupul with self-training, set: {self_training: true}}
  - {name: cupul, label: cupul as printed, set: {cut: overall, clamp: word, ramp: 0}}
  - {name: simple, label: early-stopped, set: {steps: 150}}
