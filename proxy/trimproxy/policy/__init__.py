"""The policy: which upstream serves each model, under which rules, and who may call.

`schema` lists every key. `loading` reads a file, with `document` for its YAML and `checking` for its values, and gives
the `Policy` of `rules`. `live` follows the file while the server runs.
"""
