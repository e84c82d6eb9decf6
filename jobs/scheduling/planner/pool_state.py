"""The free capacity of one pool during a pass, on its usable nodes and on those that it may still add."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from jobs.scheduling.planner.demand import ZERO, Size, SizedGang
from jobs.scheduling.planner.model import NEVER, Node, Pool
from jobs.scheduling.planner.occupancy import ALREADY, AttemptUsage, Capacity
from slipway.states import Scaler


class NodeState(Capacity):
    """The capacity of one node. A planned node, which does not exist yet, has no name."""

    __slots__ = ("domains", "name", "zone")

    def __init__(self, total: Size, name: str = "", zone: str = "", domains: tuple[str, ...] = ()) -> None:
        super().__init__(total)
        self.name, self.zone, self.domains = name, zone, domains


Assignment = list[NodeState]  # the node of each replica, in the gang's order


def requests_by_node(sizes: Iterable[Size], assignment: Iterable[NodeState]) -> dict[NodeState, Size]:
    load: dict[NodeState, Size] = {}
    for size, node in zip(sizes, assignment, strict=True):
        load[node] = load.get(node, ZERO).plus(size)
    return load


def new_nodes(assignment: Assignment) -> int:
    return len({node for node in assignment if not node.name})


def zone_of(assignment: Assignment) -> str:
    return next((node.zone for node in assignment if node.name), "")


def first_fit(sizes: Sequence[Size], available: Iterable[tuple[NodeState, Size]]) -> Assignment | None:
    """Fills the nodes in order, each up to the amount given with it, with the largest remaining replicas."""
    left: dict[Size, list[int]] = defaultdict(list)
    for index in reversed(range(len(sizes))):
        left[sizes[index]].append(index)
    order = sorted(left, reverse=True)
    assignment: dict[int, NodeState] = {}
    for node, free in available:
        for size in order:
            while left[size] and free.covers(size):
                assignment[left[size].pop()] = node
                free = free.minus(size)
        if len(assignment) == len(sizes):
            return [assignment[index] for index in range(len(sizes))]
    return None


class PoolState:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.layout: Counter[object] = Counter()  # how many nodes each domain has, which decides what could ever fit
        self._indexed: list[Node] | None = None
        self._states: dict[Node, NodeState] = {}

    def rewind(self, now: float) -> None:
        """Begins a pass. Only the usage of nodes that have not changed is left from the last one."""
        pool = self.pool
        if pool.nodes is not self._indexed:
            self._index_nodes()
        for node in self._states.values():
            if node.holds:
                node.clear_holds()
        self.planned_nodes: list[NodeState] = []
        self.headroom = 0  # how many planned nodes the pool's maximum allows
        self.may_grow = pool.scaler != Scaler.FIXED and pool.backed_off_until <= now
        self.usages: list[AttemptUsage] = []
        self.yielding: list[AttemptUsage] = []  # those that yield to any job with GPUs
        self.ending: list[AttemptUsage] = []  # those that will have ended as soon as one that is stopped now
        self.claimant = ""  # the id of the first job that waits here for borrowers to have their minimum runtime
        # Results of searches, which stay valid until capacity is freed. The bools are `grow` and `yielding`.
        self.full_from: dict[tuple[SizedGang, bool, bool], float] = {}  # the earliest `end` with which `fit` failed
        self.failed_yields: set[tuple[SizedGang, bool]] = set()
        self.failed_reclaims: dict[tuple[SizedGang, bool], bool] = {}  # true if only minimum runtimes prevent it
        self.earliest_fit: dict[SizedGang, tuple[float, Assignment] | None] = {}  # a lower bound
        self.too_full: set[SizedGang] = set()  # valid for the whole pass
        self._short_of: dict[SizedGang, str] = {}  # the same
        self._fitting: set[SizedGang] = set()  # valid until the next gang is placed
        self._by_free_gpus: dict[str, dict[int, dict[NodeState, None]]] = {}

    def build_index(self) -> None:
        """Indexes the nodes by free GPUs. Call it after the existing replicas have been added to their nodes."""
        for zone, nodes in self.zones.items():
            self._by_free_gpus[zone] = defaultdict(dict)
            for node in sorted(nodes, key=attrgetter("free")):
                self._by_free_gpus[zone][node.free.gpus][node] = None
        if self.pool.scaler != Scaler.FIXED:
            existing = sum(not node.retiring and not self.is_booting(node) for node in self.pool.nodes)
            self.headroom = max(self.pool.max_nodes - existing, 0)

    def is_booting(self, node: Node) -> bool:
        """An empty node that is not usable yet counts as a planned node. If it stays unusable, it is replaced."""
        idle = not self.nodes[node.name].uses and not node.foreign_gpus
        return idle and not node.retiring and node.name not in self.usable

    def place(self, usage: AttemptUsage, load: dict[NodeState, Size]) -> None:
        self._fitting.clear()
        usage.valid_until = ALREADY
        for node, size in load.items():
            before = node.free.gpus
            node.use(usage, size)
            if node.name and size.gpus:
                index = self._by_free_gpus[node.zone]
                del index[before][node]
                index[node.free.gpus][node] = None

    def clear_search_cache(self) -> None:
        self.full_from.clear()
        self.failed_yields.clear()
        self.failed_reclaims.clear()
        self.earliest_fit.clear()

    def may_grow_for(self, gang: SizedGang) -> bool:
        """No scaler can be told in which domain to add a node."""
        return self.may_grow and not gang.within

    def domains(self, level: str) -> list[list[NodeState]]:
        """The usable nodes of each domain. A node that lacks the level's label is in none."""
        if level not in self._domains:
            depth, found = self.pool.levels.index(level), defaultdict(list)
            for node in self.pool.nodes:
                if node.name in self.usable and (domain := node.domain(depth)):
                    found[domain].append(self.nodes[node.name])
            self._domains[level] = list(found.values())
        return self._domains[level]

    def fit(self, gang: SizedGang, end: float, *, grow: bool, yielding: bool = False) -> Assignment | None:
        """Finds nodes for a gang that starts now and ends by `end`. With `grow`, planned nodes may be used."""
        if grow and not self.may_grow_for(gang):
            return None
        key = (gang, grow, yielding)
        if key in self.full_from and end >= self.full_from[key]:
            return None
        planned_nodes = self.plan_nodes(len(gang.sizes)) if grow else []
        assignment = self.pack(gang.sizes, end, planned_nodes, yielding=yielding, within=gang.within)
        if not assignment:
            self.full_from[key] = end
        return assignment

    def is_too_full(self, gang: SizedGang) -> bool:
        """Whether the gang does not fit even without holds. This cached check rejects most jobs of a long queue."""
        if gang not in self.too_full and gang not in self._fitting:
            fits = self.fit(gang, ALREADY, grow=False) or self.fit(gang, ALREADY, grow=True)
            (self._fitting if fits else self.too_full).add(gang)
        return gang in self.too_full

    def short_of(self, gang: SizedGang) -> str:
        """What a gang that does not fit is short of, such as "CPU". Empty if even its GPUs alone do not fit."""

        def fits(*, cpu: bool, memory: bool) -> bool:
            sizes = [Size(size.gpus, size.cpu * cpu, size.memory * memory) for size in gang.sizes]
            planned_nodes = self.plan_nodes(len(sizes)) if self.may_grow_for(gang) else []
            return bool(self.pack(sizes, ALREADY, planned_nodes, within=gang.within))

        if gang not in self._short_of:
            if not fits(cpu=False, memory=False):
                self._short_of[gang] = ""
            else:
                has_cpu, has_memory = fits(cpu=True, memory=False), fits(cpu=False, memory=True)
                self._short_of[gang] = "CPU and memory" if has_cpu == has_memory else "memory" if has_cpu else "CPU"
        return self._short_of[gang]

    def pack(
        self,
        sizes: Sequence[Size],
        end: float,
        planned_nodes: list[NodeState],
        *,
        yielding: bool = False,
        within: str = "",
    ) -> Assignment | None:
        """Uses the fullest nodes first, to keep empty ones for large replicas. Planned nodes come last."""
        groups: Iterable[Iterable[NodeState]]
        if within:
            groups = (sorted(nodes, key=lambda node: node.free) for nodes in self.domains(within))
        else:
            least = min(size.gpus for size in sizes)
            groups = (chain(self._fullest_first(zone, least), planned_nodes) for zone in self.zones or [""])
        found = []
        for nodes in groups:
            if assignment := first_fit(sizes, ((node, node.free_until(end, yielding)) for node in nodes)):
                found.append(assignment)
        return min(
            found,
            key=lambda assignment: (new_nodes(assignment), sum(node.free.gpus for node in set(assignment))),
            default=None,
        )

    def plan_nodes(self, replicas: int, *, past_maximum: bool = False) -> list[NodeState]:
        """Returns the planned nodes, after adding empty ones until each of `replicas` could have its own."""
        ceiling = NEVER if past_maximum else self.headroom
        empty = sum(not node.uses and not node.holds for node in self.planned_nodes)
        while empty < replicas and len(self.planned_nodes) < ceiling:
            self.planned_nodes.append(NodeState(self.pool.shape))
            empty += 1
        return self.planned_nodes if past_maximum else self.planned_nodes[: self.headroom]

    def node_groups(self, gang: SizedGang, *, grow: bool = True) -> list[list[NodeState]]:
        """The gang must stay in one group: a domain if it requires one, or else a zone and the planned nodes."""
        if gang.within:
            return self.domains(gang.within)
        planned_nodes = self.plan_nodes(len(gang.sizes)) if grow and self.may_grow else []
        return [nodes + planned_nodes for nodes in self.zones.values() or [[]]]

    def with_free_gpus(self, least: int) -> Iterator[NodeState]:
        """The usable nodes that have so many, and the planned ones."""
        return chain(*(self._fullest_first(zone, least) for zone in self.zones), self.planned_nodes)

    def free_gpus(self) -> tuple[int, int]:
        """The free GPUs and the total, both including the nodes that the pool may add."""
        free = sum(
            gpus * len(nodes) for index in self._by_free_gpus.values() for gpus, nodes in index.items() if gpus > 0
        )
        if not self.may_grow:
            return free, self._ready_gpus
        more = self.headroom * self.pool.shape.gpus
        committed = sum(node.total.gpus - node.free.gpus for node in self.planned_nodes)
        return free + max(more - committed, 0), self._ready_gpus + more

    def _index_nodes(self) -> None:
        nodes, old = self.pool.nodes, self._states
        self._indexed = nodes
        self._states = {
            node: old.pop(node) if node in old else NodeState(node.size, node.name, node.zone, node.domains)
            for node in nodes
        }
        for gone in old.values():
            for usage in gone.uses:
                usage.valid_until = ALREADY
        self.nodes = {node.name: state for node, state in self._states.items()}
        self.usable = {node.name: state for node, state in self._states.items() if self._is_usable(node)}
        self.zones: dict[str, list[NodeState]] = defaultdict(list)
        for state in self.usable.values():
            self.zones[state.zone].append(state)
        self.layout = Counter((node.zone, node.domains) for node in nodes)
        self._domains: dict[str, list[list[NodeState]]] = {}  # by level
        self._ready_gpus = sum(state.total.gpus for state in self.usable.values())

    def _fullest_first(self, zone: str, least: int) -> Iterator[NodeState]:
        index = self._by_free_gpus.get(zone, {})
        return chain.from_iterable(index[free] for free in sorted(index) if free >= least)

    def _is_usable(self, node: Node) -> bool:
        # A new node is ready a little before its device plugin offers the GPUs.
        return node.usable and bool(node.size.gpus + node.foreign_gpus or not self.pool.shape.gpus)
