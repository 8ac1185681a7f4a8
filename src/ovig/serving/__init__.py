"""A model that answers and learns rows as they come, and survives its process.

The modules here are shared by the two interfaces, `stream/` (the pipe) and `web/` (HTTP):

- `decoder` turns a JSON object into a `Record`, by the rules for files.
- `service` keeps answers and learns labelled records. `pairing` matches a label with its answer,
  and `measures` grades that answer.
- `store` is the SQLite file of waiting rows and logged changes, `checkpoints` writes the model
  file, and `recovery` brings the two together again at the next start.
- `erasing` takes rows out of all of these.
- `solver` keeps a solved copy of the model for predictions.
"""
