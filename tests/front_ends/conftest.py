import pytest

from support.adapters import ADAPTERS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as slow the adapters, whose imports take seconds, and `ainvoke`, which `invoke` and `aeval` overlap."""
    for item in items:
        if (callspec := getattr(item, "callspec", None)) and callspec.params.get("front_end") in ["ainvoke", *ADAPTERS]:
            item.add_marker(pytest.mark.slow)
