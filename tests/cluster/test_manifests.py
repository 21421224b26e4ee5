import pytest
from fleet import Drive, is_named

pytestmark = pytest.mark.timeout(400)


def test_it(cluster):
    with Drive(cluster) as drive:
        drive.until(is_named)
