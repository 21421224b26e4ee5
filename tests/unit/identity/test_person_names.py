"""Names are normalised, so that two names which look the same are the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import InvalidInputError, LimitError
from whowhere.limits import checked_name


@pytest.mark.parametrize(
    "typed",
    [
        "Al\u200bice Ng",
        "\u202eAlice Ng",
        "\ufeffAlice Ng",
        "Ali\u200dce Ng",
        "Alice\u00a0Ng",
        "Alice  Ng\u3164",
        "Ali\u00adce Ng\ufe0f",
    ],
)
def test_names_that_look_the_same_are_the_same(typed):
    assert checked_name(typed, "the name") == "Alice Ng"


@pytest.mark.parametrize(
    "name",
    [
        "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627",
        "\u5c71\u7530\u3000\u592a\u90ce",
        "\U0001f469\u200d\U0001f52c",
        "Zo\u00eb",
    ],
)
def test_a_script_keeps_the_joiners_and_spaces_that_it_needs(name):
    assert checked_name(name, "the name") == name


@pytest.mark.parametrize(
    ("name", "error"),
    [("\u200b", InvalidInputError), ("\u2800 \u202e", InvalidInputError), ("\u0958" * 101, LimitError)],
)
def test_a_name_is_checked_after_it_is_normalised(name, error):
    with pytest.raises(error):
        checked_name(name, "the name")


@given(
    st.text(
        st.sampled_from(
            "ae \u0301\u0323\u0645\u0958\u00a0\u200b\u200c\u200d\u202e\u2000\u3000\ufe0f\u2126\u2260=\u0338"
        ),
        max_size=8,
    )
)
def test_a_checked_name_passes_the_check_unchanged(text):
    try:
        name = checked_name(text, "the name")
    except InvalidInputError:
        return
    assert checked_name(name, "the name") == name
