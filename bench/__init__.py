"""Experiments, each run from the top of the checkout as `python -m bench.NAME`. They need the extra `plot`.

benchmark       fastsvm against LIBSVM and oneDAL, for docs/performance.md
which_solver    when each built-in solver wins, for docs/solvers.md
cluster         one fit on Dask workers, for docs/dask.md (it needs the extra `dask` too)
gpu             the GPU engine beside the CPU's, for docs/performance.md (it needs the extra `cuda` too)
scaling         threads and ill-conditioned problems, for docs/performance.md
features        small calls and the other features against scikit-learn, for docs/performance.md
first_paper     kernel evaluation, working-set size and threads, for docs/papers.md (it needs Cython too)
second_paper    the nearest point algorithm on rare actives, for docs/papers.md
tuning          the searches against scikit-learn's
"""
