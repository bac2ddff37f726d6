"""A node's search, in which features wait until all have been bounded. It ends as the plain search would."""

from quickwood.grow.features import draw_feature, set_aside
from quickwood.grow.flags import REGRESSION
from quickwood.grow.screen.estimates import bin_cuts, compare_cuts, has_few_cuts
from quickwood.grow.screen.histograms import bound_histogram, choose_steps, read_histogram
from quickwood.grow.screen.narrowing import narrow, promising_keys
from quickwood.grow.screen.rough_labels import label_exactly, start_node
from quickwood.grow.screen.settling import floor_of, settle
from quickwood.grow.screen.state import FEATURE, NO_MERIT, TOP, TURN, WAITING_FIELDS
from quickwood.grow.screen.waiting import let_wait, recall
from quickwood.grow.splitting import NO_SCORE, keys_have_room, load_column, note_column, try_column
from quickwood.grow.state import Growth
from quickwood.native.lanes import LANES, select
from quickwood.native.memory import call, is_raised
from quickwood.native.moves import load, store
from quickwood.native.routines import kernel, routine


@kernel
def _try_narrowed(work: Growth, low: int, high: int) -> None:
    search, column, node = work.search, work.search.column, work.search.node
    counts = column.counts
    narrow(work.screen, work.sample.entries, search, low, high)
    leads = call(work.routines.search_column, search) != 0
    column.group_starts, column.amounts, column.weights, column.counts = (
        node.group_starts,
        node.amounts,
        node.weights,
        counts,
    )
    note_column(work, leads)


@kernel
def _search_waiting(work: Growth, leading_turn: int) -> None:
    """`leading_turn` is when the leader so far was drawn. An earlier feature wins a tie with it."""
    screen, column, best = work.screen, work.search.column, work.search.best
    floor = floor_of(work)
    for number in range(screen.n_waiting):
        waiting = screen.waiting + number * WAITING_FIELDS
        if waiting[TOP] < floor or is_raised(work.stop):
            continue
        recall(work, waiting)
        low, high = promising_keys(column, waiting, screen.merits + number * screen.stride, floor)
        score = best.score
        best.score = score * (1 - 2.0**-53) - 1e-300 if waiting[TURN] < leading_turn else score
        _try_narrowed(work, low, high)
        leads = best.feature == waiting[FEATURE]
        best.score, leading_turn = select(leads, best.score, score), select(leads, waiting[TURN], leading_turn)
        floor = floor_of(work)


@kernel
def _draw_and_bound(work: Growth, has_histograms: bool) -> int:
    """Features that have no bound are searched at once. Return the turn of the one that leads."""
    screen, search, column, features = work.screen, work.search, work.search.column, work.features
    n_drawn, n_left, leading_turn, mean, per_unit = features.n_constant, features.most_tried, -1, 0.0, 0.0
    if has_histograms:
        mean, per_unit = choose_steps(work)
    while n_left and n_drawn < features.size and not is_raised(work.stop):
        feature = draw_feature(features, features.order, features.size, n_drawn, search.node.key)
        waiting, merits = (
            screen.waiting + screen.n_waiting * WAITING_FIELDS,
            screen.merits + screen.n_waiting * screen.stride,
        )
        n_left -= 1
        is_reordered = work.levels.n_levels[feature] != 0 and work.ranks.highest_ranks[feature] > 1  # in each node
        if has_histograms and screen.histograms.shifts[feature] >= 0 and read_histogram(work, feature, mean, per_unit):
            let_wait(work, feature, n_drawn, bound_histogram(work, feature, waiting, merits))
        elif not load_column(work, feature, n_left):
            features.n_constant, n_left = set_aside(features.order, n_drawn, features.n_constant, True), n_left + 1
        elif column.low == column.high and not column.has_missing:
            n_left += 1
        elif not REGRESSION or has_histograms or column.has_missing or (is_reordered and not screen.keeps_keys):
            label_exactly(work)
            try_column(work)
            leading_turn = select(search.best.feature == feature, n_drawn, leading_turn)
        elif screen.is_compared or has_few_cuts(column):
            let_wait(work, feature, n_drawn, compare_cuts(screen, search, waiting, merits))
        else:
            let_wait(work, feature, n_drawn, bin_cuts(screen, search, waiting, merits))
        n_drawn += 1
    return leading_turn


@kernel
def _free_keys(work: Growth, place: int) -> None:
    """Point the column past the keys that were kept, which the winner's are among."""
    if work.screen.keeps_keys:
        work.search.column.place, work.search.column.keys = place, work.keys + place


@routine
def screen_features(work: Growth) -> int:
    """Return 0 if the plain search is needed after all."""
    screen, node, best, features = work.screen, work.search.node, work.search.best, work.features
    has_histograms = node.size >= screen.fewest_for_histograms
    if has_histograms:
        call(work.routines.fill_histograms, work)
        start_node(screen, node)
    elif not (REGRESSION and screen.is_rough):
        return 0
    screen.keeps_keys = not has_histograms and keys_have_room(work)
    screen.n_waiting, screen.reached, n_constant = 0, NO_MERIT, features.n_constant
    for at in range(0, features.size, LANES):
        store(screen.order, at, load(features.order, at))
    leading_turn, column = _draw_and_bound(work, has_histograms), work.search.column
    free_place = column.place
    if REGRESSION and not has_histograms and screen.may_settle and best.feature < 0:
        if settle(work):
            best.score, best.missing_left = node.parent_score, 0
            _free_keys(work, free_place)
            return 1
        best.feature = -1
    if not has_histograms:
        label_exactly(work)
    _search_waiting(work, leading_turn)
    _free_keys(work, free_place)
    if best.score < node.perfect_score:
        return 1
    label_exactly(work)
    # The plain search draws no more features after a perfect one, and later nodes depend on the draws.
    for at in range(0, features.size, LANES):
        store(features.order, at, load(screen.order, at))
    best.score, best.feature, column.place, column.keys, features.n_constant = NO_SCORE, -1, 0, work.keys, n_constant
    return 0
