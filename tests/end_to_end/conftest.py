"""Fixtures that several end-to-end tests share."""

import functools

import pytest
from support.commands import build


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """Builds GPT-2 with the given flags, once for all the tests that ask for them."""

    @functools.cache
    def built(*flags):
        return build("gpt2", tmp_path_factory.mktemp("gpt2") / "train", *flags)

    return built
