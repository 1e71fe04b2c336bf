import itertools

from hypothesis import given
from hypothesis import strategies as st

from compatlab.model.cell import make_cell
from compatlab.model.plan import Plan
from compatlab.plan.select import pairwise


def cells_of(sizes, subject="s"):
    places = itertools.product(*map(range, sizes))
    return [
        make_cell("bug", subject, {f"env.A{axis}": str(value) for axis, value in enumerate(place)})
        for place in places
    ]


def sample(cells):
    return pairwise(Plan(profile="p", cases={}, cells=tuple(cells))).cells


def pairs(cells):
    return {
        (cell.subject, pair)
        for cell in cells
        for pair in itertools.combinations_with_replacement(cell.axes.items(), 2)
    }


def test_four_axes_of_six_values_take_at_most_a_twentieth():
    cells = cells_of([6, 6, 6, 6])
    assert len(sample(cells)) <= 0.05 * len(cells)
    assert pairs(sample(cells)) == pairs(cells)


@given(st.lists(st.integers(1, 4), max_size=4), st.integers(2, 9))
def test_every_planned_pair_meets_and_no_excluded_cell_returns(sizes, gap):
    cells = [cell for index, cell in enumerate(cells_of(sizes), 1) if index % gap]
    cells += cells_of(sizes[:2], "other")
    chosen = sample(cells)
    assert pairs(chosen) == pairs(cells)
    assert {cell.subject for cell in chosen} == {cell.subject for cell in cells}
    assert all(cell in cells for cell in chosen)
