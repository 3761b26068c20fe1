"""The tables that need no upload."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def stores(seed: int = 0, count: int = 500) -> dict[str, Any]:
    """Synthetic: a year of weekly sales in each store.

    Each store has its own size, and its own response to price, promotions, heat and the season.
    """
    rng, shape = np.random.default_rng(seed), (count, 52)
    week = np.broadcast_to(np.arange(shape[1]), shape)

    def for_each_store(mean: float, deviation: float) -> Any:
        return rng.normal(mean, deviation, (shape[0], 1))

    summer = -np.cos(2 * np.pi * week / shape[1])
    temperature = for_each_store(14, 3) + 9 * summer + rng.normal(0, 3, shape)
    price = rng.uniform(3, 6, shape)
    promotion = rng.choice(3, shape, p=[0.6, 0.25, 0.15])
    log_sales = (
        for_each_store(6, 0.35)
        + for_each_store(-0.7, 0.45) * np.log(price / 4.5)
        + for_each_store(0.15, 0.1) * promotion
        + for_each_store(0, 0.2) * np.tanh((temperature - 18) / 6)
        + for_each_store(0.25, 0.1) * np.exp(-(((week - 50) / 3) ** 2))
        + rng.normal(0, 0.05, shape)
    )
    columns = {
        "store": np.repeat([f"store {n:03}" for n in range(1, shape[0] + 1)], shape[1]),
        "week": week + 1,
        "price": price.round(2),
        "promotion": np.array(["none", "leaflet", "display"])[promotion],
        "temperature": temperature.round(1),
        "sales": np.exp(log_sales).round(),
    }
    return {name: values.ravel() for name, values in columns.items()}


BUILT_IN_TABLES: dict[str, Callable[[], Mapping[str, Any]]] = {"stores": stores}
"""For each name, a function that gives the table's columns."""
