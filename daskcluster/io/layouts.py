"""Where rows came from, so that labels can go back there."""

from typing import Any


class Layout:
    """Plain rows."""

    def wrap(self, labels: Any) -> Any:
        """Put one value for each row into the form that the input had."""
        return labels
