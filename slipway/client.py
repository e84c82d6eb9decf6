"""The Python client."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Any, Self, cast
from uuid import uuid4

from slipway import credentials, downloads, saving, uploads
from slipway.code import Member
from slipway.errors import Refused, SlipwayError, Unreachable
from slipway.responses import (
    CodeChange,
    CodeFile,
    Comparison,
    Efficiency,
    Event,
    Goodput,
    Imported,
    Job,
    Jupyter,
    ListedSweep,
    Output,
    Series,
    Stacks,
    Sweep,
    TensorBoard,
    Update,
    Usage,
    Utilization,
    WaitingJob,
)
from slipway.selection import select
from slipway.spec import Problem
from slipway.states import FINAL
from slipway.transport import Transport

if TYPE_CHECKING:
    from slipway.forwarding import Forward
    from slipway.sockets import Socket

Data = dict[str, Any]

_SWEEP_POLL_SECONDS = 2


class Client:
    """By default it uses SLIPWAY_URL and SLIPWAY_TOKEN, or else what `slipway login` stored.

    A request that gets no answer is sent again for `patience` seconds, and one that is told to wait its turn (429)
    for ten times as long. Failures are SlipwayErrors.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 30) -> None:
        self._api = Transport(credentials.find(url, token), patience)
        self.url = self._api.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    # Jobs

    def submit(self, spec: Mapping[str, Any], *, idempotency_key: str | None = None) -> Job:
        return cast(Job, self._create("jobs/", dict(spec), idempotency_key))

    def preview(self, spec: Mapping[str, Any]) -> Data:
        return cast(Data, self._api.post("jobs/preview/", dict(spec)))

    def import_jobs(self, document: str | bytes) -> list[Imported]:
        """A spec for each Kubeflow TFJob or PyTorchJob in the document."""
        headers = {"Content-Type": "application/yaml"}
        return list(self._api.json("POST", "jobs/import/", content=document, headers=headers)["jobs"])

    import_tfjobs = import_jobs  # its first name, which programs still use

    def job(self, job_id: str) -> Job:
        return cast(Job, self._api.get(_route("jobs", job_id)))

    def jobs(
        self,
        *,
        state: str | Sequence[str] | None = None,
        team: str | None = None,
        owner: str | None = None,
        sweep: str | None = None,
        search: str | None = None,
        tag: str | Sequence[str] | None = None,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
        metric: str | None = None,
        replicas: bool = True,
    ) -> Iterator[Job]:
        """Newest first. Pages are fetched as they are reached. `metric` names the curve for each `metric_value`.

        With `replicas=False`, attempts come without their replicas, which is much less for large gangs.
        """
        filters = {"state": state, "team": team, "owner": owner, "sweep": sweep, "search": search, "tag": tag}
        period = {"created_after": _moment(created_after), "created_before": _moment(created_before)}
        return self._api.pages("jobs/", **filters, **period, metric=metric, replicas=None if replicas else "false")

    def update(
        self,
        job_id: str,
        *,
        name: str | None = None,
        priority: str | None = None,
        max_runtime: str | None = None,
        tags: Sequence[str] | None = None,
        add_tags: Sequence[str] | None = None,
        remove_tags: Sequence[str] | None = None,
    ) -> Job:
        """Makes all of the changes, or none."""
        changes: Data = {"name": name, "priority": priority, "max_runtime": max_runtime}
        changes |= {"tags": tags, "add_tags": add_tags, "remove_tags": remove_tags}
        given = {key: value for key, value in changes.items() if value is not None}
        return cast(Job, self._api.patch(_route("jobs", job_id), given))

    def cancel(self, job_id: str) -> Job:
        return cast(Job, self._api.post(_route("jobs", job_id, "cancel")))

    def retry(self, job_id: str, *, changes: Sequence[str] = (), idempotency_key: str | None = None) -> Job:
        """`changes` are such as `roles.worker.gpus=2`."""
        body = {"set": list(changes)} if changes else None
        return cast(Job, self._create(_route("jobs", job_id, "retry"), body, idempotency_key))

    def resize(self, job_id: str, workers: int) -> Job:
        return cast(Job, self._api.post(_route("jobs", job_id, "resize"), {"workers": workers}))

    def follow(
        self,
        job_id: str,
        *,
        logs: bool = True,
        replica: str | None = None,
        from_attempt: int = 1,
        unfinished: bool = False,
        tail: int | None = None,
        since: datetime | None = None,
        timestamps: bool = False,
    ) -> Iterator[Update]:
        """Every event and log line once, to the job's end, through requeues and lost connections.

        With `unfinished`, also the lines that have no newline yet, such as progress bars, whenever they change.
        """
        query = {"logs": logs, "replica": replica, "from_attempt": from_attempt, "unfinished": unfinished or None}
        for kind, data in self._api.events(
            _route("jobs", job_id, "stream"), **query, **_lines(tail, since, timestamps)
        ):
            if kind in ("state", "unfinished"):
                yield cast(Update, {"kind": kind, **data})
            elif kind == "log":
                yield from (cast(Update, {"kind": kind, "attempt": data["attempt"], **p}) for p in data["pieces"])

    def wait(self, job_id: str) -> Job:
        """The job, once it has ended in whatever state."""
        for _ in self.follow(job_id, logs=False):
            pass
        return self.job(job_id)

    # Code

    def with_files(
        self,
        spec: Mapping[str, Any],
        files: Iterable[str | Path],
        *,
        exclude: Iterable[str] = (),
        progress: uploads.Progress | None = None,
    ) -> Data:
        """The spec with these folders and files, as --files and --exclude choose them, and with their commit."""
        selection = select(files, exclude)
        return self.with_code(selection.applied_to(spec), selection.members, progress=progress)

    def with_code(
        self, spec: Mapping[str, Any], members: Iterable[Member], *, progress: uploads.Progress | None = None
    ) -> Data:
        """The spec with these files. Few and small ones go into its `files`; others are uploaded, as its `code`."""
        if not (listed := list(members)):
            return dict(spec)
        if (files := uploads.inline_files(spec, listed)) is not None:
            return {**spec, "files": files}
        if spec.get("code"):
            raise Refused([Problem("code", "The spec names uploaded code already. Remove that, or send no folder.")])
        return {**spec, "code": uploads.upload(self._api, self._code_route(spec.get("team")), listed, progress)}

    def code_files(self, job_id: str) -> Iterator[CodeFile]:
        return self._api.pages(_route("jobs", job_id, "code"))

    def code_archive(self, job_id: str) -> Iterator[bytes]:
        """The code that the job ran, as a .tar.gz."""
        with self._api.stream(_route("jobs", job_id) + "code.tar.gz") as response:
            yield from response.iter_bytes()

    def download_code(self, job_id: str, folder: str | Path) -> list[Path]:
        return saving.unpack_compressed(self.code_archive(job_id), Path(folder))

    def code_diff(self, base_id: str, job_id: str) -> Iterator[CodeChange]:
        return self._api.pages(_route("jobs", job_id, "diff"), base=base_id)

    def code_limits(self, team: str | None = None) -> Data:
        return cast(Data, self._api.get(self._code_route(team)))

    def _code_route(self, team: object) -> str:
        teams = [str(team).strip()] if team else [membership["slug"] for membership in self.me()["teams"]]
        if len(teams) != 1:
            several = f"You are in several teams. Name one of: {', '.join(teams)}."
            raise Refused([Problem("team", several if teams else "You are in no team yet. Ask a team's lead.")])
        return _route("teams", teams[0], "code")

    # What a job has printed and kept

    def events(self, job_id: str) -> list[Event]:
        return list(self._api.pages(_route("jobs", job_id, "events")))

    def logs(
        self,
        job_id: str,
        *,
        replica: str | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        since: datetime | None = None,
        timestamps: bool = False,
    ) -> str:
        lines = self.log_lines(job_id, replica=replica, attempt=attempt, tail=tail, since=since, timestamps=timestamps)
        return "".join(lines)

    def log_lines(
        self,
        job_id: str,
        *,
        replica: str | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        since: datetime | None = None,
        timestamps: bool = False,
    ) -> Iterator[str]:
        """Each with its line end. A carriage return, as in a progress bar, ends none."""
        rest, lines_wanted = "", _lines(tail, since, timestamps)
        with self._api.stream(
            _route("jobs", job_id, "logs"), replica=replica, attempt=attempt, **lines_wanted
        ) as response:
            for text in response.iter_text():
                *lines, rest = (rest + text).split("\n")
                yield from (f"{line}\n" for line in lines)
        if rest:
            yield rest

    def search_logs(self, job_id: str, text: str, *, replica: str | None = None, attempt: int | None = None) -> Data:
        route = _route("jobs", job_id, "logs", "search")
        return cast(Data, self._api.get(route, text=text, replica=replica, attempt=attempt))

    def metrics(self, job_id: str, *, points: int | None = None) -> list[Series]:
        return list(self._api.pages(_route("jobs", job_id, "metrics"), points=points))

    def metric_notes(self, job_id: str) -> list[str]:
        """What caps have left out of the job's curves or, if it has none, how to get some."""
        return list(self._api.get(_route("jobs", job_id, "metrics"), points=10).get("notes", ()))

    def compare(self, job_ids: Sequence[str]) -> Comparison:
        """The settings that differ between up to ten jobs, and their curves' last and best values."""
        return cast(Comparison, self._api.get("jobs/compare/", job=list(job_ids)))

    def utilization(
        self, job_id: str, *, attempt: int | None = None, replica: str | None = None, samples: bool = True
    ) -> Utilization:
        route = _route("jobs", job_id, "utilization")
        return cast(Utilization, self._api.get(route, attempt=attempt, replica=replica, samples=samples))

    def take_stacks(self, job_id: str) -> Stacks:
        """The Python stacks of every replica and rank, now. The job runs on."""
        return cast(Stacks, self._api.post(_route("jobs", job_id, "stacks")))

    def stacks(self, job_id: str, *, attempt: int | None = None) -> Iterator[Stacks]:
        """Those that were taken earlier, by someone or at a hang. Newest first."""
        return self._api.pages(_route("jobs", job_id, "stacks"), attempt=attempt, limit=5)

    def outputs(self, job_id: str, path: str | None = None) -> list[Output]:
        """The files: all, or those that `path` names. It is a file, a folder or a glob."""
        return self._outputs(job_id).find(path)

    def download(
        self, job_id: str, folder: str | Path, path: str | None = None, *, progress: downloads.Progress | None = None
    ) -> list[Path]:
        """Saves those outputs under the folder, and returns the files. Called again, it goes on where it stopped."""
        return self._outputs(job_id).download(Path(folder), path, progress or (lambda done, total: None))

    def read_output(self, job_id: str, path: str) -> Iterator[bytes]:
        return self._outputs(job_id).read(path)

    def output_archive(self, job_id: str, path: str | None = None, *, glob: str | None = None) -> Iterator[bytes]:
        """A tar archive of all outputs, of a folder, or of what a glob matches."""
        return self._outputs(job_id).archive(path, glob)

    def _outputs(self, job_id: str) -> downloads.Outputs:
        return downloads.Outputs(self._api, _route("jobs", job_id))

    # Inside a running job

    def exec(
        self,
        job_id: str,
        command: str | Sequence[str],
        *,
        replica: str | None = None,
        input: bytes | str = b"",
        timeout: float | None = None,
    ) -> CompletedProcess[bytes]:
        """Runs a command in a replica, by default the first, and returns its output. A string is run by `sh -c`."""
        from slipway.exec import capture  # noqa: PLC0415 (slow to load)

        words = ["sh", "-c", command] if isinstance(command, str) else command
        data = input.encode() if isinstance(input, str) else input
        return capture(self.socket(job_id, "exec", replica=replica), words, data, timeout)

    def port_forward(
        self,
        job_id: str,
        port: int,
        *,
        local_port: int = 0,
        replica: str | None = None,
        report: Callable[[str], None] | None = None,
    ) -> "Forward":
        """A context manager. Within it, its `port` on 127.0.0.1, by default any free one, leads to the replica's."""
        return self.forward(_route("jobs", job_id, "tunnel"), local_port, report, port=port, replica=replica)

    def forward(
        self, route: str, local_port: int = 0, report: Callable[[str], None] | None = None, **parameters: Any
    ) -> "Forward":
        """The same for any route of the API that is a tunnel."""
        from slipway.forwarding import Forward  # noqa: PLC0415 (slow to load)

        return Forward(lambda: self._api.socket(route, **parameters), local_port, report)

    def socket(self, job_id: str, route: str, **parameters: Any) -> AbstractAsyncContextManager["Socket"]:
        """Opens one of the job's WebSocket routes, for asyncio."""
        return self._api.socket(_route("jobs", job_id, route), **parameters)

    def request_access(self, job_id: str, reason: str) -> Data:
        """Lets an admin enter somebody else's job for an hour. It is recorded, and the owner is told."""
        return cast(Data, self._api.post(_route("jobs", job_id, "access"), {"reason": reason}))

    # Sessions and TensorBoard

    def start_session(self, spec: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None) -> Job:
        """Every key of the spec may be left out. By default it gets one GPU."""
        return cast(Job, self._create("sessions/", dict(spec or {}), idempotency_key))

    def jupyter(self, job_id: str) -> Jupyter:
        return cast(Jupyter, self._api.get(_route("jobs", job_id, "jupyter")))

    def open_tensorboard(self, job_ids: Sequence[str]) -> TensorBoard:
        """Starts one on these jobs' outputs, unless you have one already."""
        return cast(TensorBoard, self._api.post("tensorboards/", {"jobs": list(job_ids)}))

    def tensorboard(self, board_id: str) -> TensorBoard:
        return cast(TensorBoard, self._api.get(_route("tensorboards", board_id)))

    def forward_tensorboard(self, board_id: str, *, local_port: int = 0) -> "Forward":
        return self.forward(_route("tensorboards", board_id, "tunnel"), local_port=local_port)

    def close_tensorboard(self, board_id: str) -> None:
        self._api.json("DELETE", _route("tensorboards", board_id))

    # Sweeps

    def submit_sweep(self, sweep: Mapping[str, Any], *, idempotency_key: str | None = None) -> Sweep:
        return cast(Sweep, self._create("sweeps/", dict(sweep), idempotency_key))

    def sweep(
        self, sweep_id: str, *, metric: str | None = None, goal: str | None = None, rank_by: str | None = None
    ) -> Sweep:
        return cast(Sweep, self._api.get(_route("sweeps", sweep_id), metric=metric, goal=goal, rank_by=rank_by))

    def sweeps(self) -> Iterator[ListedSweep]:
        return self._api.pages("sweeps/")

    def cancel_sweep(self, sweep_id: str) -> Sweep:
        return cast(Sweep, self._api.post(_route("sweeps", sweep_id, "cancel")))

    def wait_for_sweep(self, sweep_id: str) -> Sweep:
        """The sweep, once all of its jobs have ended, those that it creates later too."""
        while True:
            sweep = self.sweep(sweep_id)
            unfinished = [entry["id"] for entry in sweep["jobs"] if entry["state"] not in FINAL]
            if sweep.get("finished", not unfinished):
                return sweep
            for job_id in unfinished:
                self.wait(job_id)
            if not unfinished:
                time.sleep(_SWEEP_POLL_SECONDS)

    # Teams

    def me(self) -> Data:
        return cast(Data, self._api.get("me/"))

    def teams(self) -> list[Data]:
        return list(self._api.pages("teams/"))

    def team(self, slug: str) -> Data:
        return cast(Data, self._api.get(_route("teams", slug)))

    def queue(self, team: str) -> list[WaitingJob]:
        """First in line first."""
        return list(self._api.pages(_route("teams", team, "queue")))

    def clusters(self) -> list[Data]:
        return list(self._api.pages("clusters/"))

    def usage(
        self, *, by: str | None = None, team: str | None = None, first: str | None = None, last: str | None = None
    ) -> list[Usage]:
        """What was billed from the day `first` to the day `last`; by default, in this month by team and GPU type."""
        return list(self._api.pages(_usage_route(team), by=by, first=first, last=last))

    def usage_csv(
        self, *, by: str | None = None, team: str | None = None, first: str | None = None, last: str | None = None
    ) -> str:
        with self._api.stream(_usage_route(team), by=by, first=first, last=last, format="csv") as response:
            return "".join(response.iter_text())

    def efficiency(
        self, *, team: str | None = None, pool: str | None = None, first: str | None = None, last: str | None = None
    ) -> Efficiency:
        """Where the GPU-hours of your teams went; for an admin, those of the fleet."""
        return cast(Efficiency, self._api.get("efficiency/", team=team, pool=pool, first=first, last=last))

    def goodput(
        self, *, by: str = "team", team: str | None = None, first: str | None = None, last: str | None = None
    ) -> list[Goodput]:
        """Of each team or pool, from the day `first` to the day `last`; by default, in this month."""
        return list(self._api.pages("goodput/", by=by, team=team, first=first, last=last))

    def secrets(self, team: str) -> list[Data]:
        return list(self._api.pages(_route("teams", team, "secrets")))

    def set_secret(self, team: str, name: str, value: str, *, personal: bool = False, registry: str = "") -> Data:
        secret = {"name": name, "value": value, "personal": personal, "registry": registry}
        return cast(Data, self._api.post(_route("teams", team, "secrets"), secret))

    def remove_secret(self, team: str, name: str, *, personal: bool = False) -> None:
        self._api.json("DELETE", _route("teams", team, "secrets", name), params={"personal": personal})

    def _create(self, route: str, data: object, key: str | None) -> Any:
        key = key or str(uuid4())
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", key):
            raise SlipwayError("An idempotency key is made of ASCII letters, digits and punctuation.")
        try:
            return self._api.post(route, data, key)
        except Unreachable as error:
            raise Unreachable(
                f"{error}\nIf it may have arrived, send it again with the idempotency key {key}"
            ) from error


def _moment(moment: datetime | None) -> str | None:
    """One without a zone is in this machine's."""
    return moment.astimezone().isoformat() if moment else None


def _lines(tail: int | None, since: datetime | None, timestamps: bool) -> Data:
    return {"tail": tail, "since": _moment(since), "timestamps": timestamps or None}


def _usage_route(team: str | None) -> str:
    return _route("teams", team, "usage") if team else "usage/"


def _route(*names: str) -> str:
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise SlipwayError(f"{name!r} is no id or name. Expected letters, digits, _, . and -.")
    return "/".join(names) + "/"
