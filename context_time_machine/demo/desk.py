"""The demo agent's world: a shop's orders, and the tools that act on them."""

from dataclasses import dataclass, field

from context_time_machine.recorder.tools.decorator import tool


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    amount: int
    complaint: str


ORDERS = [
    Order("A-101", "desk lamp", 45, "arrived cracked"),
    Order("A-102", "espresso machine", 620, "leaks from the base"),
    Order("A-103", "wool blanket", 89, "is the wrong colour"),
    Order("A-104", "keyboard", 130, "has two dead keys"),
    Order("A-105", "rain jacket", 160, "is too small"),
    Order("A-106", "frying pan", 55, "never arrived"),
    Order("A-107", "office chair", 340, "has a bent frame"),
    Order("A-108", "headphones", 210, "will not charge"),
    Order("A-109", "bookshelf", 175, "came without screws"),
    Order("A-110", "kettle", 38, "does not switch off"),
    Order("A-111", "tent", 290, "has a torn seam"),
    Order("A-112", "backpack", 75, "has a broken zip"),
    Order("A-113", "road bike", 1480, "has a scratched frame"),
]


@dataclass
class RefundDesk:
    refunded: dict[str, int] = field(default_factory=dict)
    awaiting_approval: dict[str, int] = field(default_factory=dict)

    @tool
    def lookup_order(self, order_id: str) -> dict[str, str | int]:
        """Find an order's item and the amount paid."""
        order = {order.id: order for order in ORDERS}[order_id]
        return {"order_id": order.id, "item": order.item, "amount": order.amount}

    @tool
    def issue_refund(self, order_id: str, amount: int) -> dict[str, str | int]:
        """Pay a refund now. It cannot be undone."""
        self.refunded[order_id] = amount
        return {"order_id": order_id, "amount": amount, "status": "refunded"}

    @tool
    def request_approval(self, order_id: str, amount: int) -> dict[str, str | int]:
        """Ask a manager to approve a refund."""
        self.awaiting_approval[order_id] = amount
        return {"order_id": order_id, "amount": amount, "status": "waiting for a manager"}
