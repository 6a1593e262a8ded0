"""A small example: abstracts on crops, pests and pesticides, with a dictionary that knows only some of them.

The text is model-written and model-labelled. Its trials are invented, so it is no source of agronomic advice, and
scores on it show that weaktag runs, not how well it works.

- abstracts.txt: unlabelled training text, a document on each line
- terms.tsv: the incomplete dictionary of CROP, PEST and PESTICIDE
- dev.jsonl, test.jsonl: completely labelled sentences
- new.txt: text to tag, with entities that the dictionary lacks
"""

from pathlib import Path

FOLDER = Path(__file__).parent
