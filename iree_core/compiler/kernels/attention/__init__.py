"""Float attention. Keys and values are read where they lie, and scores never leave the cache.

`blocks` serves many queries and `few` very few; `base` has what they share. `visibility` finds the keys that a mask
leaves, so that neither works on the others, and `faint` proves when those behind a weaker mask can go too. `narrow` is
`blocks` at half precision, for which keys and values are rounded first.
"""
