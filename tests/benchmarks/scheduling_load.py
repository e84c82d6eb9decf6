"""A large installation as rows. Its nodes have no kubelet behind them.

For each team there are 7.5 nodes of 8 GPUs, in 12 pools of 3 GPU types; the real scheduler has filled them, and 10 jobs
wait. Some teams are under their guarantee and most borrow. Two jobs in three have a time limit.
"""

import random
from datetime import timedelta
from unittest import mock

from django.db import connection
from django.utils import timezone

from jobs import lifecycle
from jobs.models import Attempt, Job, Node
from jobs.scheduling import passes
from jobs.scheduling.cache import Cache
from jobs.scheduling.passes import run_pass
from jobs.scheduling.planner import preemption
from portal.accounts.models import User
from quotas.models import Quota, Team
from slipway.states import Cause
from tests.factories import GIB, gpu_type, make_pool
from tests.jobs.scheduling.rows import unsaved

GPU_TYPES = ("a100", "h100", "l4")
GANGS = [(1, 1)] * 6 + [(1, 2)] * 3 + [(1, 4)] * 3 + [(1, 8)] * 3 + [(2, 8)] * 2 + [(4, 8)]


class Load:
    def __init__(self, teams):
        self.random = random.Random(teams)
        self.teams = Team.objects.bulk_create(Team(slug=f"team-{number}") for number in range(teams))
        self.owners = User.objects.bulk_create(User(username=team.slug) for team in self.teams)
        self._add_pools(teams * 15 // 2)
        Quota.objects.bulk_create(
            Quota(team=team, gpu_type_id=name, guarantee=8, limit=48) for team in self.teams for name in GPU_TYPES
        )
        self._submit(teams * 12)
        _analyze()
        run_pass()
        _analyze()
        self._age()
        self._submit(teams * 10 - self._waiting())
        _analyze()
        with mock.patch.object(
            passes, "MAX_EXPLANATIONS_PER_PASS", teams * 10
        ):  # every job gets its reason in one pass
            run_pass()
        _analyze()

    def change_ten(self):
        """Five attempts end, those that were preempted first, and five jobs are submitted."""
        attempts = Attempt.objects.filter(ended_at=None).order_by("pk").values_list("pk", flat=True)
        ending = [*attempts.filter(state="stopping")[:5], *self.random.sample(list(attempts.filter(cause="")), 5)]
        self._release(Attempt.objects.filter(pk__in=ending[:5]))
        self._submit(5)

    def settle(self):
        """Until the teams that were under their guarantee have reclaimed it. At first, hundreds have yet to."""
        cache, stopping = Cache(), Attempt.objects.filter(state="stopping", ended_at=None)
        with mock.patch.object(preemption, "MAX_PLANS_PER_PASS", len(self.teams)):
            for _ in range(20):
                if not stopping.exists():
                    break
                self._release(stopping.all())
                run_pass(cache, explain_long_queue=False)
        while not run_pass(cache):
            pass
        _analyze()

    def counts(self):
        running = Attempt.objects.filter(ended_at=None).count()
        return {"nodes": Node.objects.count(), "teams": len(self.teams), "running": running, "waiting": self._waiting()}

    def _add_pools(self, nodes):
        shape = {"node_gpus": 8, "node_cpu": 96_000, "node_memory": 1024 * GIB}
        pools = [
            make_pool(f"cluster-{number}", name, nodes=0, gpu_type=gpu_type(name), price=number, **shape)
            for number in range(4)
            for name in GPU_TYPES
        ]
        Node.objects.bulk_create(
            Node(pool=pools[number % 12], name=f"node-{number}", gpus=8, cpu=96_000, memory=1024 * GIB)
            for number in range(nodes)
        )

    def _submit(self, count):
        jobs = []
        for _ in range(count):
            number = self.random.randrange(len(self.teams))
            keys = {
                "gpu_types": [self.random.choice(GPU_TYPES)],
                "max_runtime": self.random.choice([None, "8h", "24h"]),
            }
            jobs.append(unsaved(self.teams[number], self.owners[number], *self.random.choice(GANGS), **keys))
        lifecycle.enqueue(jobs)

    def _age(self):
        attempts = list(Attempt.objects.only("pk"))
        for attempt in attempts:
            attempt.running_at = timezone.now() - timedelta(hours=self.random.uniform(0, 7))
        Attempt.objects.bulk_update(attempts, ["running_at"], batch_size=200)
        Attempt.objects.update(state="running")
        Job.objects.filter(state="starting").update(state="running")

    def _release(self, attempts):
        for attempt in attempts:
            lifecycle.stop(attempt, Cause.COMPLETED, "Done.")
            lifecycle.end(attempt)

    def _waiting(self):
        return Job.objects.filter(state="queued").count()


def _analyze():
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
