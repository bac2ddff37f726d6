"""Every random stream of a tree, so that no two can meet.

`random_bits(key, counter)` is a counter-based generator, and its output can be the key of another stream. A tree's
key is output 0 of its seed. Out-of-bag tools draw samples again, so those streams are part of the model format.
"""

# Counters of a tree's seed.
TREE, PERMUTATION = 0, -2
# Counters of a tree's key. Nodes count up from theirs, and features down.
SAMPLE, ROLES, FIRST_NODE, FIRST_LEVEL_PLAN = 0, -1, 1, -2
# Counters of a sample's key. Draws count up from 0, and attempts at setting units aside count down.
FIRST_SET_ASIDE, NEXT_STRATUM = -1, 1 << 40
# Counters of a node's key. Draws of features count up from 0, combinations down, and features' random cuts up.
FIRST_COMBINATION, CUT_PART, FIRST_CUT, LEVEL_ORDER = -2, (1 << 40) - 1, 1 << 40, 1 << 41
