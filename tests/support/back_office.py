"""Typed tools of a small shop, and the model-written cells in fixtures/check/ that use them."""

import enum
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from typing_extensions import TypedDict

from jsrepl.runtime import ReplSession

CELLS = Path(__file__).parents[2] / "fixtures" / "check"


class LineItem(BaseModel):
    sku: str
    quantity: int
    unit_price: float


class Address(BaseModel):
    city: str
    postal_code: str


class Order(BaseModel):
    order_id: int
    customer_id: str
    status: Literal["open", "paid", "shipped"]
    total_cents: int
    already_refunded: bool
    created_at: str
    line_items: list[LineItem]
    shipping_address: Address | None
    metadata: dict[str, str]


class Customer(TypedDict):
    customer_id: str
    full_name: str
    email_address: str
    is_vip: bool
    errors: list[str]


class Receipt(BaseModel):
    refund_id: str
    refunded_cents: int


class Ticket(BaseModel):
    ticket_id: int
    title: str
    priority: int
    assigned_to: str | None


class Page(BaseModel):
    items: list[Ticket]
    next_cursor: int | None


class Filters(BaseModel):
    min_priority: int = 1
    state: Literal["new", "closed"] = "new"


class Attachment(BaseModel):
    file_name: str
    content: str


class Stock(BaseModel):
    on_hand: int
    reorder_at: int


class Card(BaseModel):
    kind: Literal["card"] = "card"
    last_digits: str


class Transfer(BaseModel):
    kind: Literal["transfer"] = "transfer"
    bank_name: str


class Priority(enum.IntEnum):
    LOW = 1
    NORMAL = 2
    HIGH = 3


ORDERS = [
    Order(
        order_id=n,
        customer_id=f"c{n % 3}",
        status=("open", "paid", "shipped")[n % 3],
        total_cents=n * 37 % 11 * 500,
        already_refunded=n % 2 == 0,
        created_at=f"2024-0{7 - n}-15T10:00:00Z",
        line_items=[LineItem(sku=sku, quantity=n, unit_price=2.5) for sku in ("pen", "ink")[: n % 2 + 1]],
        shipping_address=None if n == 4 else Address(city=("Oslo", "Lyon")[n % 2], postal_code=f"0{n}50"),
        metadata={"giftNote": "hi", "gift_note": "ho"} if n == 1 else {},
    )
    for n in range(1, 7)
]
TICKETS = [
    Ticket(ticket_id=n, title=f"t{n}", priority=n % 3 + 1, assigned_to="ann" * (n % 2) or None) for n in range(5)
]


def create_back_office_tools(log):
    """The tools, which add each call that runs to `log`."""

    def list_orders(status: Literal["open", "paid", "shipped"] | None = None, max_results: int = 50) -> list[Order]:
        log.append(("list_orders", status, max_results))
        return [order for order in ORDERS if status in (None, order.status)][:max_results]

    def get_order(order_id: int) -> Order:
        log.append(("get_order", order_id))
        return ORDERS[order_id - 1]

    def get_customer(customer_id: str) -> Customer:
        log.append(("get_customer", customer_id))
        name = {"c0": "Ann Li", "c1": "Bo Ek", "c2": "Cy Oz"}[customer_id]
        email = f"{customer_id}@example.com"
        return Customer(customer_id=customer_id, full_name=name, email_address=email, is_vip="1" in email, errors=[])

    def refund(
        order_id: int, amount_cents: int = 100, dry_run: bool = False, reason: Literal["damaged", "late"] = "late"
    ) -> Receipt:
        log.append(("refund", order_id, amount_cents, dry_run, reason))
        return Receipt(refund_id=f"r{order_id}", refunded_cents=amount_cents)

    def search_tickets(query: str = "", cursor: int | None = None, filters: Filters | None = None) -> Page:
        log.append(("search_tickets", query, cursor, repr(filters)))
        start = cursor or 0
        return Page(items=TICKETS[start : start + 2], next_cursor=start + 2 if start < 3 else None)

    def set_priority(ticket_id: int, priority: Priority) -> bool:
        log.append(("set_priority", ticket_id, int(priority)))
        return True

    def send_email(to: str, subject: str = "", body: str = "", attachments: list[Attachment] | None = None) -> str:
        log.append(("send_email", to, subject, body, repr(attachments)))
        return "sent"

    def stock_levels() -> dict[str, Stock]:
        return {"pen": Stock(on_hand=2, reorder_at=5), "ink": Stock(on_hand=9, reorder_at=3)}

    def in_stock(sku: str) -> bool:
        return sku == "ink"

    def get_payment(order_id: int) -> Card | Transfer:
        return Card(last_digits="4242") if order_id % 2 else Transfer(bank_name="Nord")

    def charge(method: Card | Transfer, labels: dict[str, str] | None = None) -> str:
        log.append(("charge", repr(method), repr(labels)))
        return "charged"

    def log_event(name: str, **fields: Any) -> None:
        log.append(("log_event", name, repr(fields)))

    def raw_query(sql: str):
        return [{"userId": 1, "user_name": "ann"}, {"userId": 2, "user_name": "bo"}]

    return [value for name, value in locals().items() if name != "log"]


def read_cases(name):
    """Each case of a file, as the cells to run in order."""
    text = (CELLS / f"{name}.txt").read_text(encoding="utf-8")
    return [[cell.strip() for cell in case.split("\n+++\n")] for case in re.split(r"\n\n+", text.strip())]


def run_case(cells, **options):
    """The last cell's result in a new session, and the calls that this cell made."""
    log = []
    with ReplSession(tools=create_back_office_tools(log), **options) as session:
        for cell in cells[:-1]:
            result = session.eval(cell)
            assert result.error is None, result.reply
        log.clear()
        return session.eval(cells[-1]), log
