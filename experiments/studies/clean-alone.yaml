# What the quick suite's 50 clean sentences give without any weak label. `text_sentences` makes them the same sentences.
mode: table
seeds: 3
algorithms: [auto]
set: {encoder: FacebookAI/roberta-base, layers: 0}
data:
  - <<: &all {clean_sentences: 50, clean_only: true, dev_sentences: 600, test: none}
    label: Wikigold
    input: wikigold
    text_sentences: 1000
  - {<<: *all, label: Twitter, input: twitter, text_sentences: 2200}
  - {<<: *all, label: CoNLL03, input: "conll03-ds:dictionary", text_sentences: 3000}
  - {<<: *all, label: BC5CDR, input: "bc5cdr-ds:dictionary", text_sentences: 1500}
  - {<<: *all, label: Forum posts, input: forum-drugs, text_sentences: 2200, dev_sentences: 1500}
  - {<<: *all, label: CrossNER AI, input: crossner-ai, text_sentences: 290}
  - {<<: *all, label: CrossNER literature, input: crossner-literature, text_sentences: 340}
  - {<<: *all, label: CrossNER music, input: crossner-music, text_sentences: 320}
  - {<<: *all, label: MIT Restaurant, input: mit-restaurant, text_sentences: 2500}
  - {<<: *all, label: GENIA, input: genia, text_sentences: 1100}
