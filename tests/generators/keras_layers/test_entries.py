"""Between them, the releases of Keras draw every entry that no recorded case stands for."""

from tests.generators.keras_layers.entries import ELSEWHERE, RELEASES, all_entries, exists, matches


def test_some_release_has_each_entry_of_the_table():
    drawn_here = {entry for entry in all_entries() if not matches(entry, ELSEWHERE)}
    assert {x for x in drawn_here if not any(exists(release, x) for release in RELEASES)} == set()
