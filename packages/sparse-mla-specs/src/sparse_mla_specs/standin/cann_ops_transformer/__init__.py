"""A CPU stand-in for the vendor's package, which TTK imports by this name.

It is found only with the folder that `sparse-mla-specs --standin-path` prints on PYTHONPATH.
"""

from sparse_mla_specs.kernels.cpu_operator import register_cpu_operator

IS_STANDIN = True

register_cpu_operator()
