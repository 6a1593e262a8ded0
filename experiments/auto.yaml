# weaktag's defaults on a CPU, on the corpora of CuPUL's paper. auto takes each dev set as its clean sentences.
mode: table
data: [conll03-kb, twitter, wikigold, webpage, {label: bc5cdr from its dictionary, input: bc5cdr, dictionary: bc5cdr}]
set: {device: cpu}
algorithms:
  - auto
  - {name: auto, label: auto with its best effort, set: {effort: best}}
  - simple
