from hypothesis import given
from hypothesis import strategies as st

from data.merge import COUNT_FIELDS, merge

SIDES = st.dictionaries(
    st.sampled_from(["count", "cycles", "split", "action"]), st.sampled_from([None, 1, 2])
)


def marks(values):
    return {name: value for name, value in values.items() if name in COUNT_FIELDS}


def test_changes_to_different_fields_are_both_kept():
    base = {"count": 2, "split": "train", "action": "squat"}
    ours, theirs = base | {"count": 3}, {"count": 2, "split": "test"}
    assert merge(base, ours, theirs) == ({"count": 3, "split": "test"}, [])


def test_changes_to_different_marks_conflict():
    base = {"count": 2, "draft": True}
    ours, theirs = {"count": 3, "draft": True}, {"count": 2}
    assert merge(base, ours, theirs) == (ours, ["count", "draft"])
    assert merge(base, ours, theirs, together=()) == ({"count": 3}, [])


@given(SIDES, SIDES)
def test_a_change_on_one_side_or_on_both_alike_is_taken(base, changed):
    for ours, theirs in ((base, changed), (changed, base), (changed, changed)):
        assert merge(base, ours, theirs) == (changed, [])


@given(SIDES, SIDES, SIDES)
def test_the_order_of_the_sides_matters_only_in_a_conflict(base, ours, theirs):
    merged, conflicts = merge(base, ours, theirs)
    swapped, swapped_conflicts = merge(base, theirs, ours)
    assert sorted(conflicts) == sorted(swapped_conflicts)
    assert (merged == swapped) == (not conflicts)
    assert marks(merged) in (marks(ours), marks(theirs))
