# F1 against the sentences that a language model is asked about. Its answers are recorded labels, so first start
#
#     python experiments/replay.py
mode: table
seeds: 3
algorithms: [auto]
set: {encoder: FacebookAI/roberta-base}
data:
  - &conll
    label: CoNLL03 ChatGPT
    input: conll03-ds
    text_sentences: 3000
    dev: none
    llm: "conll03-ds:chatgpt"
    llm_url: &replay http://127.0.0.1:8642/v1
    llm_sentences: [50, 150, 300, 600]
    guidelines:
      PER: The name of a person
      ORG: The name of a company, an institution or a team
      LOC: The name of a country, a city or another place
      MISC: Another name, such as a nationality, an event or a product
  - {<<: *conll, label: CoNLL03 ChatGPT and KB, labels: "conll03-ds:dictionary", llm_sentences: 300}
  - {label: CoNLL03 KB, input: "conll03-ds:dictionary", text_sentences: 3000, dev: none}
  - label: MIT Restaurant UniNER
    input: mit-restaurant
    text_sentences: 2500
    dev: none
    llm: "mit-restaurant:uniner"
    llm_url: *replay
    llm_sentences: [50, 150, 300, 600]
    guidelines:
      Amenity: Something that a restaurant offers beside food, such as parking
      Cuisine: A style of cooking
      Dish: A food or a drink that one can order
      Hours: When a restaurant is open
      Location: Where a restaurant is, or should be
      Price: What it costs
      Rating: How good it is said to be
      Restaurant_Name: The name of a restaurant
