"""The search that follows HPC by default, and recovers the edges that its tests missed."""

from collections.abc import Callable, Collection

import networkx as nx
import numpy as np

from pgmx.algorithms.constraints import Constraints, Edge
from pgmx.algorithms.parent_sets import ParentSets
from pgmx.algorithms.protocols import FamilyScore, Integers
from pgmx.kernels.orders import CHOSEN, ORDER, STATE_ROWS, improve_order

N_STAGES = 6
P = dict(
    stages=6,
    rounds=3,
    kicks=2,
    note=0,
    depth=2,
    tuck=50,
    hold=1,
    patience=8,
    near=0,
    sweeps=1,
    wide=2,
    wide_early=1,
    first=2,
    settle=6,
    swap=0,
    chunk=2**16,
)


def refine(
    score: FamilyScore,
    variables: Integers,
    neighbours: Collection[Edge],
    constraints: Constraints,
    seed: int,
    on_stage: Callable[[], object] = lambda: None,
) -> list[Edge]:
    rng = np.random.default_rng(seed)
    n = constraints.n_variables
    sets = ParentSets(score, constraints)
    arcs = {arc for u, v in neighbours for arc in ((u, v), (v, u))} - set(constraints.required)
    parents, children = np.array(sorted(arcs), dtype=np.int64).reshape(-1, 2).T
    allowed = constraints.allows(parents, children)
    sets.add_candidates(parents[allowed], children[allowed])
    state = np.zeros((STATE_ROWS, 2 * n), dtype=np.int64)
    graph = nx.empty_graph(rng.permutation(n).tolist(), create_using=nx.DiGraph)
    graph.add_edges_from(constraints.required)
    state[ORDER, :n] = list(nx.topological_sort(graph))
    opts = np.array([P[k] for k in "note depth tuck hold patience near sweeps".split()])
    widened: dict = {}

    def search(kicks: float) -> int:
        listing = sets.listing()
        kicked = rng.choice(variables, int(kicks * len(variables)))
        improve_order(listing, state, int(rng.integers(2**62)), kicked, opts)
        return listing.consulted

    def settle():
        for _ in range(P["settle"]):
            if not sets.grow(np.flatnonzero(search(0))):
                return
        search(0)

    def widen(children, bases, current):
        place = np.argsort(state[ORDER, :n])
        todo = []
        for i, (c, b) in enumerate(zip(children.tolist(), bases.tolist())):
            key = (c, *(p for p in b if p >= 0))
            if key not in widened:
                widened[key] = 1
                todo.append(i)
        if not todo:
            return
        children, bases, current = children[todo], bases[todo], current[todo]
        m = len(variables)
        ok = np.ones((len(children), n + 1), bool)
        ok[np.arange(len(children))[:, None], sets.candidates[children]] = False
        ok = ok[:, variables] & constraints.allows(variables[None], children[:, None])
        rows, cols = np.nonzero(ok)
        gains = np.full(ok.shape, -np.inf)
        gains[rows, cols] = (
            score.families(children[rows], bases[rows], variables[cols]) - current[rows]
        )
        new = set()
        for g, k in (
            (gains, P["wide"]),
            (
                np.where(place[variables] < place[children][:, None], gains, -np.inf),
                P["wide_early"],
            ),
        ):
            top = np.argsort(-g, axis=1, kind="stable")[:, :k]
            r, c = np.nonzero(np.take_along_axis(g, top, 1) > -P.get("slack", 0))
            new |= set(zip(variables[top[r, c]].tolist(), children[r].tolist()))
        if P.get("sym", 1):
            new |= {(v, u) for u, v in new if v not in sets.candidates[u]}
        p, c = np.array(sorted(new), dtype=np.int64).reshape(-1, 2).T
        sets.add_candidates(p, c)

    if P["first"]:
        widen(variables, sets.parents(variables), sets.scores[variables])
    for stage in range(P["stages"]):
        settle()
        for _ in range(P["rounds"]):
            sets.grow(np.flatnonzero(search(P["kicks"])))
        search(0)
        chosen = state[CHOSEN, variables]
        bases = sets.parents(chosen)
        widen(variables, bases, sets.scores[chosen])
        if P["swap"] and stage in P["swap"]:
            r, c = np.nonzero(bases >= 0)
            b = bases[r]
            b[np.arange(len(r)), c] = -1
            widen(variables[r], b, sets.scores[chosen][r] - P.get("swapslack", 0))
        on_stage()
    settle()
    refine.info = (
        len(sets.scores),
        sets.n_candidates.mean().round(1),
        sets.scores[state[CHOSEN, :n]].sum(),
    )
    parents = sets.parents(state[CHOSEN, :n])
    return [(p, child) for child, row in enumerate(parents.tolist()) for p in row if p >= 0]
