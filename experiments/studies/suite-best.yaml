# auto with its best effort on the label sets of ../suite.yaml.
mode: table
seeds: 3
algorithms: {name: auto, label: auto with its best effort, set: {effort: best}}
set: {encoder: FacebookAI/roberta-base}
data:
  - <<: &all {clean_sentences: [0, 50], dev_sentences: 600, test: none}
    label: Wikigold
    input: wikigold
    text_sentences: 1000
  - {<<: *all, label: Twitter, input: twitter, text_sentences: 2200}
  - {<<: *all, label: CoNLL03 KB, input: "conll03-ds:dictionary", text_sentences: 3000}
  - {<<: *all, label: CoNLL03 ChatGPT, input: "conll03-ds:chatgpt", text_sentences: 3000}
  - {<<: *all, label: BC5CDR, input: "bc5cdr-ds:dictionary", text_sentences: 1500}
  - {<<: *all, label: BC5CDR, input: bc5cdr-ds, dictionary: bc5cdr, dictionary_share: 0.2, text_sentences: 1500}
  - {<<: *all, label: Forum posts, input: forum-drugs, dictionary: forum-drugs, text_sentences: 2200, dev_sentences: 1500}
  - {<<: *all, label: CrossNER AI, input: crossner-ai, gold_terms: 10, text_sentences: 290}
  - {<<: *all, label: CrossNER literature, input: crossner-literature, gold_terms: 10, text_sentences: 340}
  - {<<: *all, label: CrossNER music, input: crossner-music, gold_terms: 10, text_sentences: 320}
  - {<<: *all, label: MIT Restaurant, input: mit-restaurant, gold_terms: 15, text_sentences: 2500}
  - {<<: *all, label: MIT Restaurant UniNER, input: "mit-restaurant:uniner", text_sentences: 2500}
  - {<<: *all, label: GENIA, input: genia, gold_share: 0.3, text_sentences: 1100}
