# How many clean sentences is a small dictionary worth? The sweep draws plots/curves-mit-restaurant.png.
mode: table
seeds: 1
algorithms: [auto, simple]
set: {encoder: FacebookAI/roberta-base, layers: 0}
data:
  - <<: &all {input: mit-restaurant, text_sentences: 2500, dev_sentences: 600, test: none}
    label: MIT Restaurant
    gold_terms: [5, 15, 45]
    clean_sentences: 0
  - {<<: *all, label: MIT Restaurant clean only, clean_sentences: [10, 25, 50, 100, 200], clean_only: true}
