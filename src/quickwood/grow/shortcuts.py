"""What the grower does only for speed. No setting here changes a tree, and the tests turn each one off."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shortcuts:
    most_compared_entries: int = 96  # in a node that needs no histogram
    most_compared_real_entries: int = 64
    most_compared_cuts: int = 32
    most_cuts_across: int = 6  # for which entries go in the lanes, and not cuts
    most_bins: int = 2048
    bounds_bins: bool = True
    shortlists: bool = True
    most_screened_by_comparing: int = 64  # these four count a node's entries
    most_screened_in_bins: int = 8192
    fewest_for_histograms: int = 1024
    most_in_twig: int = 16
    previews: bool = True
    splits_pairs: bool = True
    copies_by_rows: bool = True  # the ranks, where they outgrow the cache
    key_room: int = 1 << 12  # within which each feature of a node keeps its keys


SHORTCUTS = Shortcuts()
