"""`weaktag review`: a local page that asks about sentences and terms, and retrains as the answers come in."""
