"""Float attention in one dispatch. Keys and values are read where they lie, and scores never leave the cache.

`blocks` serves many queries and `single` very few; `base` has what they share.
"""
