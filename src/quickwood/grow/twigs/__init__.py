"""A *twig* is a subtree of at most `LANES` entries, which is grown with an entry in each lane.

Its nodes, and the sides of its cuts, are then sets of lanes, held as bits. A feature is read once for the whole twig,
the cuts of all the features that a node tries are scored together, and entries move once, at the end. It is for Gini
impurity and squared error, with one output and whole weights, and it grows what the ordinary search would.
"""
