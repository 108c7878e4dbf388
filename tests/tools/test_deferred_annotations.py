"""A name that is imported only under `TYPE_CHECKING` makes its type `unknown`, and breaks nothing else."""

import functools
from typing import TYPE_CHECKING, TypedDict

import pytest

from jsrepl import ReplSession

if TYPE_CHECKING:
    import decimal
    from decimal import Decimal


class Invoice(TypedDict):
    total: Decimal


def charge(amount: Decimal, parts: list[decimal.Decimal] | None = None, count: int = 1) -> Decimal:
    """Charges an amount."""
    return amount * count


def echo_invoice(invoice: Invoice) -> Invoice:
    """Returns the invoice."""
    return invoice


@pytest.mark.parametrize("function", [charge, functools.partial(charge), functools.cache(charge)])
def test_session_with_an_unresolved_annotation(function):
    with ReplSession(tools={"charge": function, "echo_invoice": echo_invoice}) as session:
        assert "amount: unknown" in session.prompt
        assert "count?: number" in session.prompt
        assert session.eval("await tools.charge({ amount: 2, count: '3' })").value == 6
        assert session.eval("await tools.echoInvoice({ invoice: { total: 2 } })").value == {"total": 2}
        assert session.eval("(await jsrepl.search('charge'))[0].name").value == "tools.charge"
