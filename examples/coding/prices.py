"""The code that the agent is asked to repair."""


def total(prices: list[float], discount_percent: float) -> float:
    return sum(prices) - discount_percent
