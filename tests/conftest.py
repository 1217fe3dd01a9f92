"""Makes `support` importable from every test folder, with pytest's detailed assertions."""

import pytest

pytest.register_assert_rewrite("support", "end_to_end.resumable")
