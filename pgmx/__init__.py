"""H2PC, irreducible label factors, and exact MAP and F-measure decisions for pgmpy.

Import from the subpackages, as in pgmpy: this module loads no library.
"""

from pgmx import _migration, _stored

__version__ = "0.1.0"

_stored.reader = _migration
