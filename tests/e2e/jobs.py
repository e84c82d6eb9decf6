"""Jobs on the sandbox, seen as a user sees them: through the API, and on the clusters."""

from dataclasses import dataclass
from functools import lru_cache

from tests.e2e.admin import sql
from tests.e2e.waiting import wait_for

FINAL = ("succeeded", "failed", "cancelled")
CLUSTERS = ("onprem", "cloud")
KINDS = "pods,jobs,services,configmaps,secrets"
# Runs until it is told to stop, or until `finish` is called.
UNTIL_FINISHED = 'trap "exit 0" TERM; echo started; until [ -e /tmp/finish ]; do sleep 0.2; done'


def workers(replicas=1, gpus=1, **more):
    return {"worker": {"replicas": replicas, "gpus": gpus, **more}}


@dataclass
class Job:
    sandbox: object
    user: str
    id: str

    def __getitem__(self, key):
        return self.show()[key]

    def show(self):
        return self.get("").json()

    def get(self, route, **params):
        response = self.sandbox.api(self.user).get(f"jobs/{self.id}/{route}", params=params)
        assert response.status_code == 200, response.text
        return response

    def post(self, route, **body):
        response = self.sandbox.api(self.user).post(f"jobs/{self.id}/{route}/", json=body)
        assert response.is_success, response.text
        return response.json()

    def reach(self, state, timeout=120, *, attempt=None):
        def arrived(job):
            return job["state"] in FINAL or (job["state"] == state and attempt in (None, len(job["attempts"])))

        job = self._await(self.show, "event_count", timeout, arrived)
        assert job["state"] == state, f"{job['reason']}\n{self.log()[-3000:]}"
        return job

    def end(self, timeout):
        return self._await(self.show, "event_count", timeout, lambda job: job["state"] in FINAL)

    def wait_as(self, code, timeout=60):
        """Until it is queued, and the scheduler has given this reason."""

        def waits(job):
            assert job["state"] not in FINAL, job["reason"]
            return (job["state"], job["reason"]["code"]) == ("queued", code) and "Needs" in job["reason"]["message"]

        return self._await(self.show, "state || reason_message", timeout, waits)

    def reason_says(self, words, timeout=60):
        return self._await(self.show, "reason_message", timeout, lambda job: words in job["reason"]["message"])

    def prints(self, words, timeout=120, **params):
        printed = """(SELECT sum(log_bytes) FROM jobs_replica
            WHERE attempt_id IN (SELECT id FROM jobs_attempt WHERE job_id = jobs_job.id))"""
        return self._await(lambda: self.log(**params), printed, timeout, lambda log: words in log)

    def _await(self, ask, sign, timeout, until):
        """Asks the API only when this sign in the job's row has changed: polling it took a tenth of a core."""
        answer = lru_cache(1)(lambda _: ask())
        query = f"SELECT {sign} AS sign FROM jobs_job WHERE id = %s"
        return wait_for(lambda: answer(sql(self.sandbox, query, self.id)[0]["sign"]), timeout, until=until, every=0.15)

    def log(self, **params):
        return self.get("logs/", **params).text

    def events(self):
        return self.get("events/").json()["results"]

    def outcomes(self):
        return [attempt["outcome"] for attempt in self["attempts"]]

    def objects(self, kinds=KINDS, selector=""):
        labels = f"slipway/job={self.id}{selector}"
        return [item for name in CLUSTERS for item in self.sandbox.items(name, kinds, labelSelector=labels)]

    def pod(self, role="worker", index=0):
        (pod,) = self.objects("pods", f",slipway/role={role},batch.kubernetes.io/job-completion-index={index}")
        return pod

    def kubectl(self, verb, *args, role="worker", index=0):
        pod = self.pod(role, index)
        target = [f"pod/{pod['metadata']['name']}", f"--namespace={pod['metadata']['namespace']}"]
        return self.sandbox.kubectl(pod["cluster"], verb, *target, *args)

    def cut_grace_short(self):
        """For a program that ignores SIGTERM, once a test has seen what it needs of the grace period."""
        for pod in self.objects("pods"):
            target = [f"pod/{pod['metadata']['name']}", f"--namespace={pod['metadata']['namespace']}"]
            options = ["--grace-period=1", "--wait=false", "--ignore-not-found"]
            self.sandbox.kubectl(pod["cluster"], "delete", *target, *options)

    def finish(self, role="worker", index=0):
        # The container may end before `exec` has returned, so the file comes from the background.
        self.kubectl(
            "exec", "--", "sh", "-c", "(sleep 0.3; touch /tmp/finish) >/dev/null 2>&1 &", role=role, index=index
        )


class Submitter:
    """Submits small shell jobs, and cancels at the end whatever a test has left running."""

    def __init__(self, sandbox, name, user="vision-user", *, without_gpus=False):
        self._sandbox, self._name, self._user, self._without_gpus = sandbox, name, user, without_gpus
        self._jobs = []

    def __call__(self, command=UNTIL_FINISHED, roles=None, *, user=None, on=None, **spec):
        defaults = {"name": self._name, "image": self._sandbox.busybox_image, "command": command}
        placement = {"placement": {"clusters": [on]}} if on else {}
        return self.spec(defaults | {"roles": roles or workers()} | placement | spec, user)

    def spec(self, spec, user=None):
        user = user or self._user
        if self._without_gpus:  # and so out of the way of tests that count GPUs and nodes
            roles = {name: role | {"gpus": 0} for name, role in spec["roles"].items()}
            spec = spec | {"roles": roles, "placement": {"clusters": ["onprem"]}}
        response = self._sandbox.api(user).post("jobs/", json=spec)
        assert response.status_code == 201, response.text
        return self.adopt(response.json()["id"], user)

    def adopt(self, job_id, user=None):
        self._jobs.append(job := Job(self._sandbox, user or self._user, job_id))
        return job

    def histories(self):
        query = "SELECT job_id, at::time(3), state, message FROM jobs_event WHERE job_id = ANY(%s) ORDER BY job_id, id"
        rows = sql(self._sandbox, query, [job.id for job in self._jobs])
        return "\n".join(" ".join(map(str, row.values())) for row in rows)

    def close(self):
        left = [job for job in self._jobs if wait_for(job.show)["state"] not in FINAL]
        for job in left:
            job.post("cancel")
        for job in left:
            job.end(120)
        # The helper pod that looks for their event files must be gone before the next test counts pods.
        unread = """SELECT 1 FROM jobs_eventcursor JOIN jobs_job ON id = job_id
            WHERE id = ANY(%s) AND coalesce(looked_at < finished_at, true)"""
        wait_for(lambda: not sql(self._sandbox, unread, [job.id for job in self._jobs]), 180)
