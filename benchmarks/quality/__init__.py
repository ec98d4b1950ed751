"""Whether wishes, as people type them, find the right places.

The wishes and their right tags are model-labelled. Whoever works on the table of kinds may use
practice.csv, and must not look at held_out.csv. In `truth`, `|` is or, `+` is and, `~` a pattern,
and nothing at all marks nonsense. `also_ok` has the tags that are not asked for but are not wrong.
"""
