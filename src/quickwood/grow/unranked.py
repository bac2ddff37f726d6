"""Prepares a problem for a rule that splits by itself. Nothing here costs more for more rows."""

from functools import cache, cached_property

import numpy as np

from quickwood.forest.small_samples import list_rows
from quickwood.grow import state
from quickwood.grow.packing import pack_tree
from quickwood.grow.prepared import Prepared
from quickwood.grow.rules.rule import Rule
from quickwood.grow.tree_loop import grow_depth_first, grow_trees
from quickwood.native.routines import Routine, Variant, compile_together, variant_of


class Unranked(Prepared):
    """The problem has a `SmallSampling`, and no weights or targets that matter."""

    splits_pairs = False

    def _template(self) -> state.Entries:
        return state.Entries(rows=np.empty(0, np.int32))

    def _variant(self) -> Variant:
        return _variant_for(self.rule)

    @cached_property
    def routines(self) -> state.Routines:
        return _routines_for(self.rule.split_node, self.variant)


# A whole fit takes two milliseconds, of which these would be a tenth.


@cache
def _variant_for(rule: Rule) -> Variant:
    return variant_of(rule.switches(has_real_weights=False))


@cache
def _routines_for(split_node: Routine, variant: Variant) -> state.Routines:
    slots = {
        "draw_rows": list_rows,
        "grow_depth_first": grow_depth_first,
        "split_node": split_node,
        "pack_tree": pack_tree,
    }
    compile_together((routine, variant) for routine in (grow_trees, *slots.values()))
    return state.Routines(**{name: routine.address(variant) for name, routine in slots.items()})
