# What a tagger makes of several sources, combined in two ways, and of the best one alone.
mode: table
seeds: 1
data:
  - {label: conll03-ds chatgpt, input: conll03-ds, labels: "conll03-ds:chatgpt", dev: none}
  - {label: conll03-ds vote, input: conll03-ds, labels: conll03-ds, combine: vote, dev: none}
  - {label: conll03-ds estimate, input: conll03-ds, labels: conll03-ds, dev: none}
  - {label: bc5cdr-ds dictionary, input: bc5cdr-ds, labels: "bc5cdr-ds:dictionary", dev: none}
  - {label: bc5cdr-ds vote, input: bc5cdr-ds, labels: bc5cdr-ds, combine: vote, dev: none}
  - {label: bc5cdr-ds estimate, input: bc5cdr-ds, labels: bc5cdr-ds, dev: none}
  - {label: bc5cdr-wrench estimate, input: bc5cdr-wrench, labels: bc5cdr-wrench, dev: none}
  - {label: ncbi-wrench estimate, input: ncbi-wrench, labels: ncbi-wrench, dev: none}
algorithms: [auto]
