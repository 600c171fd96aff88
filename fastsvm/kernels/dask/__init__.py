"""The engine for a Dask cluster. Nothing here is imported until `engine="dask"` or a Dask array asks for it.

X is cut into shards once, and each is scaled on its worker with one `Geometry` for all. The client keeps the
vectors, runs the loop and the solver, and holds a bounded store of the rows that it has fetched. A *round* is one
task on each worker, and costs milliseconds, so products of few rows are done on the client.

A row's result is summed whole by one call of the CPU's tile loops, with the columns in the caller's order. It does
not depend on where that happens, so workers may come and go without changing a bit of the answer.
"""
