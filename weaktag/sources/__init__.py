"""Whatever labels text: dictionaries, patterns, files of spans and taggers, and how their spans are combined."""
