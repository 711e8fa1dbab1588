"""A warning names the user's line, though the call is deferred."""

import pytest

from ndgrad import nd
from tests.compiler.helpers import hybridized


def test_a_warning_names_the_users_file():
    with pytest.warns(UserWarning, match="1.375 becomes 1") as caught:
        hybridized(lambda x: x * 1.375 + x)(nd.array([1, 2], dtype="int32"))
    assert {each.filename for each in caught} == {__file__}
