"""The kinds of local model, which the search scores and the fit keeps.

`base` says what a `Family` is, and each has a file. `scaling` picks the scale for those of numbers.
`score` gives a search the best gain of those that suit a child. A new kind is one more file, and
its entry in `FAMILIES`.
"""

from pgmx.algorithms.families.base import Family
from pgmx.algorithms.families.discriminant import Discriminant
from pgmx.algorithms.families.exact import Exact
from pgmx.algorithms.families.hurdle import Hurdle
from pgmx.algorithms.families.logit import Multinomial
from pgmx.algorithms.families.mixture import Mixture
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.families.ordinal import Ordinal
from pgmx.algorithms.families.rounded import Rounded
from pgmx.algorithms.families.table import Table

FAMILIES: list[Family] = [
    Exact(),
    Table(),
    Multinomial(),
    Ordinal(),
    Discriminant(),
    Normal(),
    Rounded(),
    Hurdle(),
    Mixture(),
]
"""Those of a mixed network, the quickest first."""
