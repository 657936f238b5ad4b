"""Draw the README's picture: alarm, learned from 500 rows, with the strength of each edge.

Run as `python examples/draw_alarm.py [alarm.png]`. It needs matplotlib, and no download.
"""

import gzip
import sys
from importlib.resources import files

from pgmpy.readwrite import BIFReader

from pgmx.estimators import bootstrap_edges
from pgmx.plotting import plot_network

packed = files("pgmpy") / "utils" / "example_models" / "alarm.bif.gz"
alarm = BIFReader(string=gzip.decompress(packed.read_bytes()).decode()).get_model()
rows = alarm.simulate(500, seed=0, show_progress=False)

strengths, network = bootstrap_edges(rows, n_resamples=50)
ax = plot_network(network, strengths)
ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "alarm.png", dpi=110)
