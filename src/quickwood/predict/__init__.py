"""The one walker, and the out-of-bag sums and leaf index on top of it."""
