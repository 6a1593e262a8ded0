"""A language model as a source: the prompt, the server, the choice of sentences, and the source itself."""
