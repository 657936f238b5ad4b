"""New rows, read by a network's `Schema`: `evidence`, its `ranges`, and a forecast's `history`."""
