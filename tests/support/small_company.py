"""The tools of a small company, for the cells in fixtures/check/company*.txt."""

import collections
import dataclasses
import json
from typing import Any, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field, computed_field
from typing_extensions import TypedDict


class Item(BaseModel):
    sku: str
    qty: int
    unit_price: float


class Address(BaseModel):
    city: str
    postal_code: str
    country: str = "US"


class Order(BaseModel):
    id: str
    customer_id: str
    total_cents: int
    status: Literal["open", "paid", "shipped", "cancelled"]
    already_refunded: bool
    created_at: str
    items: list[Item]
    note: str | None = None
    shipping_address: Address | None = None
    metadata: dict[str, Any] = {}


class Customer(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    id: str
    first_name: str = Field(alias="firstName")
    last_name: str = Field(alias="lastName")
    email: str
    tags: list[str]
    is_vip: bool

    @computed_field
    @property
    def full_name(self) -> str:
        return f"{self.first_name} {self.last_name}"


class Refunded(TypedDict):
    ok: Literal[True]
    refund_id: str
    amount_cents: int


class Declined(TypedDict):
    ok: Literal[False]
    error_code: str


class Ticket(TypedDict):
    id: int
    title: str
    priority: Literal["low", "normal", "high"]
    labels: list[str]
    assignee: NotRequired[str]
    updated_at: str


class TicketPage(TypedDict):
    items: list[Ticket]
    next_cursor: str | None
    total_count: int
    has_more: bool


class TicketPatch(BaseModel):
    priority: Literal["low", "normal", "high"] | None = None
    assignee: str | None = None
    labels: list[str] | None = None


class Sent(TypedDict):
    message_id: str
    accepted: list[str]


class Stock(TypedDict):
    on_hand: int
    reserved: int


@dataclasses.dataclass
class Day:
    date: str
    high: float
    low: float


@dataclasses.dataclass
class Weather:
    city: str
    temp_c: float
    wind_kph: float
    forecast: list[Day]


class Employee(BaseModel):
    name: str
    job_title: str
    reports: list[Employee] = []


class Profile(BaseModel):
    model_config = ConfigDict(extra="allow")
    user_id: str
    plan: str


class Card(BaseModel):
    kind: Literal["card"]
    last_four: str


class Transfer(BaseModel):
    kind: Literal["transfer"]
    iban: str


ORDERS = [
    Order(
        id=f"o{n}",
        customer_id=f"c{n % 3}",
        total_cents=1000 * n,
        status=["open", "paid", "shipped", "paid"][n % 4],
        already_refunded=n % 3 == 0,
        created_at=f"2025-0{n}-1{n}T10:00:00Z",
        items=[Item(sku="A", qty=n, unit_price=2.5), Item(sku="B", qty=1, unit_price=10)],
        note="gift" if n % 2 else None,
        shipping_address=Address(city="Oslo", postal_code="0150") if n % 2 else None,
        metadata={"channel": "web", "couponCode": "X"},
    )
    for n in range(1, 7)
]
TICKETS = [
    Ticket(id=n, title=f"Login fails {n}", priority=["low", "high"][n % 2], labels=["bug"], updated_at=f"2025-01-0{n}")
    for n in range(1, 6)
]
TICKETS[0]["assignee"] = "ann"
_attempts = collections.Counter()


def list_orders(
    status: Literal["open", "paid", "shipped", "cancelled"] | None = None, customer_id: str = "", limit: int = 50
) -> list[Order]:
    return [o for o in ORDERS if status in (None, o.status) and customer_id in ("", o.customer_id)][:limit]


def get_order(order_id: str) -> Order:
    return {order.id: order for order in ORDERS}[order_id]


def get_customer(customer_id: str) -> Customer:
    mail = f"{customer_id}@example.com"
    return Customer(id=customer_id, firstName="Ann", lastName="Lee", email=mail, tags=["eu"], is_vip="1" in customer_id)


def find_customer(email: str) -> Customer | None:
    return get_customer(email[:2]) if email.startswith("c") else None


def refund(
    order_id: str,
    amount_cents: int | None = None,
    dry_run: bool = False,
    reason: Literal["duplicate", "damaged", "requested_by_customer"] = "duplicate",
) -> Refunded | Declined:
    if order_id == "o3":
        return Declined(ok=False, error_code="already_refunded")
    return Refunded(ok=True, refund_id=f"r-{order_id}", amount_cents=amount_cents or 100)


def create_order(
    customer_id: str, items: list[Item], payment: Card | Transfer, ship_to: Address | None = None
) -> Order:
    return ORDERS[0]


def search_tickets(query: str, cursor: str | None = None, page_size: int = 2) -> TicketPage:
    end = int(cursor or 0) + page_size
    more = end < len(TICKETS)
    items = TICKETS[end - page_size : end]
    return TicketPage(items=items, next_cursor=str(end) if more else None, total_count=len(TICKETS), has_more=more)


def update_ticket(ticket_id: int, patch: TicketPatch) -> Ticket:
    return TICKETS[ticket_id - 1] | patch.model_dump(exclude_none=True)


def send_email(
    to: list[str], subject: str, body: str, cc: list[str] | None = None, importance: Literal["low", "high"] = "low"
) -> Sent:
    return Sent(message_id="m1", accepted=to)


def stock_levels() -> dict[str, Stock]:
    return {"A": Stock(on_hand=5, reserved=2), "B": Stock(on_hand=0, reserved=1)}


def get_rates(base: str = "USD") -> dict[str, float]:
    return {"EUR": 0.9, "GBP": 0.8}


def run_sql(query: str, params: dict[str, Any] | None = None) -> list[dict]:
    return [{"id": "o1", "customerId": "c1", "totalCents": 5, "region": "eu"}, {"id": "o2", "totalCents": 7}]


def http_get(url: str, headers: dict[str, str] | None = None):
    return {"status": 200, "body": '{"data": [{"id": 1, "userName": "ann"}]}', "headers": {"x-next": ""}}


def get_weather(city: str, units: Literal["metric", "imperial"] = "metric") -> Weather:
    return Weather(city, len(city) * 2.5, 12, [Day("2025-01-01", 9, 2), Day("2025-01-02", 11, 4)])


def flaky(key: str) -> Stock:
    _attempts[key] += 1
    if _attempts[key] % 2:
        raise ConnectionError("429 rate limited")
    return Stock(on_hand=1, reserved=0)


def org_chart() -> Employee:
    lead = Employee(name="Bo", job_title="Lead", reports=[Employee(name="Cy", job_title="Dev")])
    return Employee(name="Al", job_title="CEO", reports=[lead])


def get_profile(user_id: str) -> Profile:
    return Profile(user_id=user_id, plan="pro", userId=7, plans=["free", "pro"])


def read_blob(name: str) -> bytes:
    return b"id,qty\n1,2\n"


def geocode(address: str) -> tuple[float, float]:
    return 59.9, 10.7


def is_blocked(email: str) -> bool:
    return email.startswith("c2")


def count_rows(table: str) -> int:
    return len(table)


def list_issues(
    owner: str,
    repo: str,
    state: Literal["OPEN", "CLOSED"] = "OPEN",
    perPage: int = 30,
    labels: list[str] | None = None,
) -> str:
    return json.dumps({"issues": [{"number": 1, "title": "Crash", "user": {"login": "ann"}}], "totalCount": 1})


def create_issue(owner: str, repo: str, title: str, body: str = "", fields: dict[str, Any] | None = None) -> str:
    return json.dumps({"number": 2, "html_url": "https://example.com/2"})


FUNCTIONS = [
    *(list_orders, get_order, get_customer, find_customer, refund, create_order, search_tickets, update_ticket),
    *(send_email, stock_levels, get_rates, run_sql, http_get, get_weather, flaky, org_chart, get_profile, read_blob),
    *(geocode, is_blocked, count_rows, list_issues, create_issue),
]
_REPOSITORY = {"owner": {"type": "string"}, "repo": {"type": "string"}}
# In an agent these two have only a JSON Schema, as an MCP server's tools do.
SCHEMAS = {
    list_issues: {
        "type": "object",
        "properties": {
            **_REPOSITORY,
            "state": {"type": "string", "enum": ["OPEN", "CLOSED"]},
            "perPage": {"type": "number", "minimum": 1},
            "labels": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["owner", "repo"],
    },
    create_issue: {
        "type": "object",
        "properties": {
            **_REPOSITORY,
            "title": {"type": "string"},
            "body": {"type": "string"},
            "fields": {"type": "object"},
        },
        "required": ["owner", "repo", "title"],
    },
}
